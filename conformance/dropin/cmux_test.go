package dropin_test

import (
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/soheilhy/cmux"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// A sharedPort has a gRPC server and an HTTP/1.1 server behind cmux.
type sharedPort struct {
	server *grpc.Server
	served <-chan struct{}
	conn   *grpc.ClientConn
}

func onSharedPorts(t *testing.T, body func(*run, sharedPort)) {
	for name, match := range map[string]func(cmux.CMux) net.Listener{
		"preface": func(m cmux.CMux) net.Listener { return m.Match(cmux.HTTP2()) },
		// This matcher writes SETTINGS itself, so the server reads an acknowledgement
		// of a frame that it never sent.
		"SendSettings": func(m cmux.CMux) net.Listener {
			return m.MatchWithWriters(cmux.HTTP2MatchHeaderFieldSendSettings("content-type", "application/grpc"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			everyForm(t, func(r *run) { body(r, r.sharePort(match)) })
		})
	}
}

func (r *run) sharePort(match func(cmux.CMux) net.Listener) sharedPort {
	mux := cmux.New(r.listen())
	forGRPC, forHTTP := match(mux), mux.Match(cmux.HTTP1Fast())
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "page") })}
	// Both end, with errors, when the gRPC server's stop closes the port.
	var running sync.WaitGroup
	running.Go(func() { _ = web.Serve(forHTTP) })
	running.Go(func() { _ = mux.Serve() })
	r.Cleanup(running.Wait)

	s := grpc.NewServer()
	demo.Register(s)
	return sharedPort{s, r.startOn(s, forGRPC), r.dial(r.address)}
}

// openStream returns a stream whose handler is running.
func (r *run) openStream(conn *grpc.ClientConn) echopb.Echo_BidiClient {
	stream, err := echopb.NewEchoClient(conn).Bidi(r.ctx)
	r.must(err)
	r.must(stream.Send(hello))
	_, err = stream.Recv()
	r.must(err)
	return stream
}

func TestCmuxServesBothProtocols(t *testing.T) {
	onSharedPorts(t, func(r *run, port sharedPort) {
		r.exerciseEcho(r.ctx, port.conn)
		large, err := echopb.NewEchoClient(port.conn).Unary(r.ctx, &echopb.Message{Payload: make([]byte, 2<<20)})
		r.note("large", len(large.GetPayload()), err)

		request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, "http://"+r.address+"/a/path/longer/than/the/preface", nil)
		r.must(err)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		r.must(err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		r.note("HTTP", string(page), err)
		r.expectNotes("unary OK hello", "stream OK 3", "unknown Unimplemented", "large 2097152 <nil>", "HTTP page <nil>")
	})
}

func TestCmuxGracefulStopLetsCallsFinish(t *testing.T) {
	onSharedPorts(t, func(r *run, port sharedPort) {
		r.connect(port.conn)
		stream, stopped := r.openStream(port.conn), make(chan struct{})
		go func() {
			defer close(stopped)
			port.server.GracefulStop()
		}()
		if !port.conn.WaitForStateChange(r.ctx, connectivity.Ready) {
			r.Fatal("the client was not told of the stop")
		}
		select {
		case <-stopped:
			r.Error("GracefulStop returned while a call was open")
		default:
		}
		r.must(stream.Send(hello))
		r.must(stream.CloseSend())
		if replies, err := drain(stream.Recv); len(replies) != 1 || err != nil {
			r.Errorf("the open call ended with %v, %v; want one more reply", replies, err)
		}
		receive(r, stopped)
		receive(r, port.served)
	})
}

func TestCmuxStopEndsCalls(t *testing.T) {
	onSharedPorts(t, func(r *run, port sharedPort) {
		stream := r.openStream(port.conn)
		port.server.Stop()
		if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
			r.Errorf("the open call ended with %v, want Unavailable", err)
		}
		receive(r, port.served)
	})
}
