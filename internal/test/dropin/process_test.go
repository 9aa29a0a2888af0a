package dropin

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// childVariable names the function of children that the test binary runs in place of its tests.
const childVariable = "GODWIT_TEST_CHILD"

var children = map[string]func(){
	"Serve": func() {
		s := newStock(grpc.UnaryInterceptor(before(explode)))
		callOnce(func(l net.Listener) error { return godwit.Serve(s, l) })
	},
	"CrashOnPanic": func() {
		s := godwit.NewServer(godwit.UnaryInterceptor(before(explode)), godwit.CrashOnPanic())
		demo.Register(s)
		callOnce(s.Serve)
	},
	"ServeHTTP": func() {
		s, err := godwit.Adopt(newStock(grpc.UnaryInterceptor(before(explode))), godwit.Protocols(godwit.Connect))
		if err != nil {
			log.Fatal(err)
		}
		_, _ = http.Post(httptest.NewServer(s).URL+unaryMethod, "application/json", strings.NewReader("{}"))
	},
}

func explode(context.Context) error { panic("the handler exploded") }

// callOnce returns only if the server's process survives the call.
func callOnce(serve func(net.Listener) error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(serve(l)) }()
	conn, err := grpc.NewClient(l.Addr().String(), plaintext)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the call ended with", echo(context.Background(), conn))
	// The stream may be reset while the panic unwinds, a moment before the process ends.
	time.Sleep(h2test.Patience / 2)
}

func TestAPanicEndsTheProcess(t *testing.T) {
	for name := range children {
		t.Run(name, func(t *testing.T) {
			child := exec.CommandContext(fixture.Context(t), os.Args[0])
			child.Env = append(os.Environ(), childVariable+"="+name)
			output, err := child.CombinedOutput()
			wantError(t, err, "exit status 2")
			wantError(t, errors.New(string(output)), "panic: the handler exploded", "dropin.explode")
		})
	}
}

// A flakyListener fails once, as it would with a full table of descriptors.
type flakyListener struct {
	net.Listener
	failed bool
}

func (l *flakyListener) Accept() (net.Conn, error) {
	if l.failed {
		return l.Listener.Accept()
	}
	l.failed = true
	return nil, &net.DNSError{Err: "too many open files", IsTemporary: true}
}

func TestServeLogsToGRPCLog(t *testing.T) {
	warnings.take()
	l := &flakyListener{Listener: fixture.Listen(t)}
	startOn(t, onGodwit(), newStock(), l)
	fixture.OK(t, echo(fixture.Context(t), stockClient(t, l.Addr().String())))
	wantOneWarning(t, "too many open files")
}

func wantOneWarning(t *testing.T, cause string) {
	t.Helper()
	if lines := warnings.take(); len(lines) != 1 || !strings.Contains(lines[0], "WARNING") || !strings.Contains(lines[0], cause) {
		t.Errorf("logged %q, want one warning with %q", lines, cause)
	}
}

func TestServeLeavesToGRPCGoWhatItCannotHonour(t *testing.T) {
	t.Setenv("GRPC_BINARY_LOG_FILTER", "*")
	warnings.take()
	s := newStock(grpc.UnaryInterceptor(before(func(ctx context.Context) error {
		if godwit.Draining(ctx) != nil {
			return errors.New("this is Godwit's engine")
		}
		return nil
	})))
	wantError(t, godwit.CheckServer(s), "binary logging")
	_, err := godwit.Adopt(s)
	wantError(t, err, "binary logging")
	wantError(t, godwit.Serve(s, fixture.Listen(t), godwit.Protocols(godwit.Connect)), "binary logging")

	for range 2 {
		address := start(t, func(s *grpc.Server, l net.Listener) error { return godwit.Serve(s, l, nil, godwit.CrashOnPanic()) }, s)
		fixture.OK(t, echo(fixture.Context(t), stockClient(t, address)))
	}
	wantOneWarning(t, "binary logging")

	var own syncBuffer
	logger := godwit.Logger(slog.New(slog.NewTextHandler(&own, nil)))
	start(t, func(s *grpc.Server, l net.Listener) error { return godwit.Serve(s, l, logger) }, newStock())
	equal(t, "warnings in the server's own log", len(own.take()), 1)
}

func TestClientsLeaveToGRPCGoWhatTheyCannotHonour(t *testing.T) {
	for name, dial := range map[string]dialFunc{"NewClientConn": godwit.NewClientConn, "Dial": godwit.Dial} {
		t.Run(name, func(t *testing.T) {
			address := start(t, (*grpc.Server).Serve, newStock())
			warnings.take()
			conn := connect(t, dial, "xds:///echo", grpc.WithResolvers(resolving("xds", address)))
			fixture.OK(t, echo(fixture.Context(t), conn))
			wantOneWarning(t, "xDS")
			_, err := godwit.ClientOf(conn)
			wantError(t, err, "xDS")

			t.Setenv("GRPC_BINARY_LOG_FILTER", "*")
			conn = connect(t, dial, address)
			fixture.OK(t, echo(fixture.Context(t), conn))
			wantOneWarning(t, "binary logging")
			equal(t, "Target", conn.Target(), address)
		})
	}
}

func TestTheVariableThatLowersTheHeaderLimitIsObeyed(t *testing.T) {
	t.Setenv("GRPC_GO_EXPERIMENTAL_ENABLE_8KB_DEFAULT_HEADER_LIST_SIZE", "true")
	conn := stockClient(t, start(t, onGodwit(), newStock()))
	fixture.OK(t, echo(withMetadataOf(fixture.Context(t), 7<<10), conn))
	wantError(t, echo(withMetadataOf(fixture.Context(t), 8<<10), conn), "header list size")
}
