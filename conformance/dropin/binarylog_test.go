package dropin_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/binarylog"
	binarylogpb "google.golang.org/grpc/binarylog/grpc_binarylog_v1"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

const filterVariable = "GRPC_BINARY_LOG_FILTER"

type entrySink chan *binarylogpb.GrpcLogEntry

func (s entrySink) Write(entry *binarylogpb.GrpcLogEntry) error {
	s <- entry
	return nil
}

func (entrySink) Close() error { return nil }

// grpc-go reads the filter when it starts, so the test runs itself in a new process.
func TestBinaryLoggingIsLeftToGRPCGo(t *testing.T) {
	r := newRun(t, unchanged)
	if os.Getenv(filterVariable) != "" {
		r.logCalls()
		return
	}
	program, err := os.Executable()
	r.must(err)
	child := exec.CommandContext(r.ctx, program, "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), filterVariable+"=*")
	output, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("with binary logging on: %v\n%s", err, output)
	}
}

func (r *run) logCalls() {
	const cause = "binary logging"
	entries := make(entrySink, 100)
	binarylog.SetSink(entries)

	s := grpc.NewServer()
	defer s.Stop()
	demo.Register(s)
	r.expectCause(godwit.CheckServer(s), cause)
	_, err := godwit.Adopt(s)
	r.expectCause(err, cause)
	r.expectCause(godwit.Serve(s, r.listen(), godwit.Protocols(godwit.Connect)), cause)

	// One warning covers all the listeners of a server.
	served := make(chan error, 2)
	for range 2 {
		listener := r.listen()
		go func() { served <- godwit.Serve(s, listener) }()
		r.connect(r.dial(r.address))
	}
	r.expectOneWarning(cause)

	conn, err := godwit.NewClientConn(r.address, plaintext)
	r.must(err)
	defer conn.Close()
	_, err = godwit.ClientOf(conn)
	r.expectCause(err, cause)
	_, err = echopb.NewEchoClient(conn).Unary(r.ctx, hello)
	r.must(err)
	s.GracefulStop()
	r.must(receive(r, served))
	r.must(receive(r, served))
	r.expectOneWarning(cause)

	for len(entries) > 0 {
		entry := <-entries
		r.note(entry.GetLogger(), entry.GetType(), strings.Contains(string(entry.GetMessage().GetData()), hello.GetText()))
	}
	for _, logger := range []string{"LOGGER_CLIENT", "LOGGER_SERVER"} {
		r.expectNotes(logger+" EVENT_TYPE_CLIENT_MESSAGE true", logger+" EVENT_TYPE_SERVER_MESSAGE true", logger+" EVENT_TYPE_SERVER_TRAILER")
	}
}
