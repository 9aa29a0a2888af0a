package dropin_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestMain(m *testing.M) {
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, &warnings, io.Discard))
	goleak.VerifyTestMain(m)
}

// patience bounds every wait.
const patience = 30 * time.Second

var plaintext = grpc.WithTransportCredentials(insecure.NewCredentials())

// A form says which of a program's two lines are changed.
type form struct {
	name                 string
	serve, newClientConn bool
}

var (
	unchanged = form{name: "grpc-go"}
	changed   = []form{{"Serve", true, false}, {"NewClientConn", false, true}, {"both", true, true}}
)

// A run is one execution of a test's body in one form, and what the body noted.
type run struct {
	*testing.T
	form
	ctx     context.Context
	address string // of the latest listener
	notes   []string
}

func newRun(t *testing.T, in form) *run {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return &run{T: t, form: in, ctx: ctx}
}

// everyForm runs a body that makes its own assertions.
func everyForm(t *testing.T, body func(*run)) {
	for _, in := range append([]form{unchanged}, changed...) {
		t.Run(in.name, func(t *testing.T) { body(newRun(t, in)) })
	}
}

// compare also expects the body to note in each form what it notes on grpc-go.
func compare(t *testing.T, body func(*run)) {
	var want []string
	everyForm(t, func(r *run) {
		body(r)
		if len(r.notes) == 0 {
			r.Fatal("the test noted nothing")
		}
		if r.form == unchanged {
			want = r.notes
		} else if diff := cmp.Diff(want, r.notes); diff != "" {
			r.Errorf("- grpc-go, + Godwit:\n%s", diff)
		}
	})
}

func (r *run) note(values ...any) {
	line := strings.TrimSpace(fmt.Sprintln(values...))
	r.notes = append(r.notes, strings.ReplaceAll(line, r.address, "ADDRESS"))
}

// expectNotes keeps a comparison from passing because every form failed alike.
func (r *run) expectNotes(texts ...string) {
	r.Helper()
	all := strings.Join(r.notes, "\n")
	for _, text := range texts {
		if !strings.Contains(all, text) {
			r.Errorf("%q is not among:\n%s", text, all)
		}
	}
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *run) listen() net.Listener {
	r.Helper()
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.must(err)
	r.address = listener.Addr().String()
	return listener
}

// start serves s on loopback until the test ends, and returns its address.
func (r *run) start(s *grpc.Server) string {
	r.Helper()
	r.startOn(s, r.listen())
	return r.address
}

// startOn returns a channel that is closed once serving has ended. A changed line
// fails the test unless Godwit's engine was given calls.
func (r *run) startOn(s *grpc.Server, listener net.Listener) <-chan struct{} {
	r.Helper()
	serve := (*grpc.Server).Serve
	if r.serve {
		serve = func(s *grpc.Server, l net.Listener) error { return godwit.Serve(s, l) }
		engine, err := godwit.Adopt(s)
		r.must(err)
		r.Cleanup(func() {
			if engine.Snapshot().TotalStreams == 0 {
				r.Error("Godwit's engine served no call")
			}
		})
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := serve(s, listener); err != nil {
			r.Errorf("Serve: %v", err)
		}
	}()
	r.Cleanup(func() {
		s.Stop()
		<-served
	})
	return served
}

// dial returns a client that lasts until the test ends. A changed line fails the
// test unless Godwit's engine made calls.
func (r *run) dial(target string, options ...grpc.DialOption) *grpc.ClientConn {
	r.Helper()
	newClient := grpc.NewClient
	if r.newClientConn {
		newClient = godwit.NewClientConn
	}
	conn, err := newClient(target, append([]grpc.DialOption{plaintext}, options...)...)
	r.must(err)
	r.Cleanup(func() { _ = conn.Close() })
	if r.newClientConn {
		r.expectEngineCalls(conn)
	}
	return conn
}

func (r *run) expectEngineCalls(conn *grpc.ClientConn) {
	r.Helper()
	engine, err := godwit.ClientOf(conn)
	r.must(err)
	r.Cleanup(func() {
		if engine.Snapshot().TotalStreams == 0 {
			r.Error("Godwit's engine made no call")
		}
	})
}

// dialNative returns godwit.NewClient's client as a *grpc.ClientConn.
func (r *run) dialNative(target string) *grpc.ClientConn {
	r.Helper()
	native, err := godwit.NewClient(target, godwit.WithTransportCredentials(insecure.NewCredentials()))
	r.must(err)
	r.Cleanup(func() { _ = native.Close() })
	conn, err := native.GRPCConn()
	r.must(err)
	r.expectEngineCalls(conn)
	return conn
}

// connect returns once conn is ready.
func (r *run) connect(conn *grpc.ClientConn) {
	r.Helper()
	conn.Connect()
	for state := conn.GetState(); state != connectivity.Ready; state = conn.GetState() {
		if !conn.WaitForStateChange(r.ctx, state) {
			r.Fatalf("the state is still %v", state)
		}
	}
}

// eventually waits for something of which a library gives no signal.
func (r *run) eventually(what string, done func() bool) {
	r.Helper()
	for !done() {
		if r.ctx.Err() != nil {
			r.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func receive[T any](r *run, from <-chan T) T {
	r.Helper()
	select {
	case value := <-from:
		return value
	case <-r.ctx.Done():
		r.Fatal("timed out waiting on a channel")
		panic("unreachable")
	}
}

var hello = &echopb.Message{Text: "hello"}

// exerciseEcho notes the outcomes of a unary call, a stream of three replies, and
// a call to a method that the server lacks.
func (r *run) exerciseEcho(ctx context.Context, conn grpc.ClientConnInterface) {
	client := echopb.NewEchoClient(conn)
	reply, err := client.Unary(ctx, hello)
	r.note("unary", status.Code(err), reply.GetText())

	stream, err := client.ServerStream(ctx, &echopb.Message{Count: 3})
	r.must(err)
	replies, err := drain(stream.Recv)
	r.note("stream", status.Code(err), len(replies))

	// This call sends no message. grpc-go's own client reports the attempt as OK
	// when the refusal overtakes one, so the reference would vary from run to run.
	unknown, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, "/no.Such/Method")
	r.must(err)
	r.note("unknown", status.Code(unknown.RecvMsg(new(echopb.Message))))
}

// drain returns the rest of a stream's messages, and its status.
func drain[T any](recv func() (T, error)) ([]T, error) {
	var messages []T
	for {
		message, err := recv()
		if errors.Is(err, io.EOF) {
			return messages, nil
		}
		if err != nil {
			return messages, err
		}
		messages = append(messages, message)
	}
}
