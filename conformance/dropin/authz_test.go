package dropin_test

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/authz"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/testcert"
)

// The policy lets readers and guests in, but keeps guests from the stream. The empty
// principal matches any peer on TLS, and none in plaintext.
const policy = `{
	"name": "echo",
	"allow_rules": [
		{"name": "roles", "request": {"paths": ["/godwit.echo.v1.Echo/*"], "headers": [{"key": "role", "values": ["reader", "guest"]}]}},
		{"name": "secure", "source": {"principals": [""]}, "request": {"headers": [{"key": "role", "values": ["secure"]}]}}
	],
	"deny_rules": [
		{"name": "guests", "request": {"paths": ["*/ServerStream"], "headers": [{"key": "role", "values": ["guest"]}]}}
	]
}`

func (r *run) newGuard() *authz.StaticInterceptor {
	guard, err := authz.NewStatic(policy)
	r.must(err)
	return guard
}

const (
	allowed   = "\nunary OK hello\nstream OK 3"
	unaryOnly = "\nunary OK hello\nstream PermissionDenied 0"
	denied    = "\nunary PermissionDenied\nstream PermissionDenied 0"
)

func (r *run) callInEachRole(conn *grpc.ClientConn) {
	for _, role := range []string{"reader", "guest", "stranger", "secure"} {
		r.note(role)
		r.exerciseEcho(metadata.AppendToOutgoingContext(r.ctx, "role", role), conn)
	}
	r.expectNotes("reader"+allowed, "guest"+unaryOnly, "stranger"+denied)
}

func (r *run) startGuarded(options ...grpc.ServerOption) string {
	guard := r.newGuard()
	s := grpc.NewServer(append(options, grpc.ChainUnaryInterceptor(guard.UnaryInterceptor), grpc.ChainStreamInterceptor(guard.StreamInterceptor))...)
	demo.Register(s)
	return r.start(s)
}

func TestAuthz(t *testing.T) {
	compare(t, func(r *run) {
		r.callInEachRole(r.dial(r.startGuarded()))
		r.expectNotes("secure" + denied)
	})
}

func TestAuthzOverTLS(t *testing.T) {
	id := testcert.New(t)
	compare(t, func(r *run) {
		address := r.startGuarded(grpc.Creds(credentials.NewTLS(id.Server())))
		r.callInEachRole(r.dial(address, grpc.WithTransportCredentials(credentials.NewTLS(id.Client()))))
		r.expectNotes("secure" + allowed)
	})
}

func TestAuthzOnANativeServer(t *testing.T) {
	r := newRun(t, unchanged)
	guard, listener := r.newGuard(), r.listen()
	s := godwit.NewServer(godwit.ChainUnaryInterceptor(guard.UnaryInterceptor), godwit.ChainStreamInterceptor(guard.StreamInterceptor))
	demo.Register(s)
	go func() { _ = s.Serve(listener) }()
	defer s.Stop()
	r.callInEachRole(r.dial(r.address))
	r.expectNotes("secure" + denied)
}
