package wire

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/local"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
	"github.com/godwit/godwit/internal/test/testcert"
)

// watchPeers reports the peer of every unary call.
func watchPeers() (godwit.ServerOption, <-chan *peer.Peer) {
	peers := make(chan *peer.Peer, 8)
	return godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		p, _ := peer.FromContext(ctx)
		peers <- p
		return next(ctx, request)
	}), peers
}

// echoOnce makes a call large enough to span TLS records and socket buffers.
func echoOnce(t *testing.T, conn *grpc.ClientConn) error {
	t.Helper()
	request := &echopb.Message{Payload: encodeMessage(300_000)}
	reply, err := echopb.NewEchoClient(conn).Unary(fixture.Context(t), request)
	if err == nil && string(reply.GetPayload()) != string(request.GetPayload()) {
		t.Error("the reply differs from the request")
	}
	return err
}

func TestMutualTLS(t *testing.T) {
	for name, secure := range map[string]func(*tls.Config) godwit.ServerOption{
		"Creds":     func(config *tls.Config) godwit.ServerOption { return godwit.Creds(credentials.NewTLS(config)) },
		"TLSConfig": godwit.TLSConfig,
	} {
		t.Run(name, func(t *testing.T) {
			serverID, clientID := testcert.New(t), testcert.New(t)
			config := serverID.Server()
			config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, clientID.Pool
			watch, peers := watchPeers()
			server := startServer(t, nil, secure(config), watch)
			dial := func(certificates ...tls.Certificate) *grpc.ClientConn {
				config := serverID.Client()
				config.Certificates = certificates
				return fixture.DialStock(t, server.addr, grpc.WithTransportCredentials(credentials.NewTLS(config)))
			}

			for who, conn := range map[string]*grpc.ClientConn{
				"plaintext":             fixture.DialStock(t, server.addr),
				"no certificate":        dial(),
				"untrusted certificate": dial(testcert.New(t).Certificate),
			} {
				if err := echoOnce(t, conn); status.Code(err) != codes.Unavailable || len(peers) > 0 {
					t.Fatalf("%s: got %v and %d calls, want Unavailable and none", who, err, len(peers))
				}
			}

			if err := echoOnce(t, dial(clientID.Certificate)); err != nil {
				t.Fatal(err)
			}
			p := <-peers
			info, ok := p.AuthInfo.(credentials.TLSInfo)
			if !ok || len(info.State.VerifiedChains) == 0 || !info.State.VerifiedChains[0][0].Equal(clientID.Certificate.Leaf) {
				t.Fatalf("the handler saw %v, want the client's verified certificate", p)
			}
			if info.SecurityLevel != credentials.PrivacyAndIntegrity || p.LocalAddr.String() != server.addr {
				t.Errorf("the handler saw security level %v on %v", info.SecurityLevel, p.LocalAddr)
			}
		})
	}
}

func TestTLSAndAStalledHandshake(t *testing.T) {
	id := testcert.New(t)
	server := startServer(t, nil, godwit.Creds(credentials.NewTLS(id.Server())))
	h2test.Connect(t, server.addr).Write([]byte{0x16, 3, 1})
	if err := echoOnce(t, fixture.DialStock(t, server.addr, grpc.WithTransportCredentials(credentials.NewTLS(id.Client())))); err != nil {
		t.Fatal(err)
	}
	fixture.Await(t, background(server.Stop), "Stop")
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	watch, peers := watchPeers()
	serveOn(t, fixture.ListenOn(t, "unix", path), nil, watch, godwit.Creds(local.NewCredentials()))
	if err := echoOnce(t, fixture.DialStock(t, "unix://"+path, grpc.WithTransportCredentials(local.NewCredentials()))); err != nil {
		t.Fatal(err)
	}
	if p := <-peers; p.Addr.Network() != "unix" || p.AuthInfo.AuthType() != "local" {
		t.Errorf("the handler saw %v, want a local peer on a Unix socket", p)
	}
}

func TestBufconn(t *testing.T) {
	listener := bufconn.Listen(4096)
	serveOn(t, listener, nil)
	dialer := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })
	if err := echoOnce(t, fixture.DialStock(t, "passthrough:///bufconn", dialer)); err != nil {
		t.Fatal(err)
	}
}
