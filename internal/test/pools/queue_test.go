package pools

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

// queues return a client on which every further call waits, each in another place.
var queues = map[string]func(testing.TB) *godwit.ClientConn{
	"picker": func(t testing.TB) *godwit.ClientConn {
		return connect(t, []string{"127.0.0.1:1"}, plaintext, godwit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}))
	},
	"turn": func(t testing.TB) *godwit.ClientConn {
		b := startBackend(t, godwit.MaxConcurrentStreams(1))
		return occupy(t, b, connect(t, []string{b.address}, plaintext, godwit.WithMaxConnectionsPerAddress(2)), 2)
	},
	"socket": func(t testing.TB) *godwit.ClientConn {
		b := startBackend(t)
		return occupy(t, b, connect(t, []string{b.address}, overHTTP1()...), 1024)
	},
	"QUIC stream": func(t testing.TB) *godwit.ClientConn {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = socket.Close() })
		b, id := newBackend(t, godwit.MaxConcurrentStreams(1)), testcert.New(t)
		go func() { _ = http3.NewServer(b.Server, id.Server()).Serve(socket) }()
		return occupy(t, b, connect(t, []string{socket.LocalAddr().String()}, http3.WithTransport(id.Client())), 1)
	},
}

func occupy(t testing.TB, b *backend, conn *godwit.ClientConn, calls int) *godwit.ClientConn {
	for range calls {
		go func() { _ = call(context.Background(), conn, "hold") }()
	}
	fixture.Until(t, "the calls to be held", func() bool { return b.held.Load() == int64(calls) })
	return conn
}

// endings end every waiting call.
var endings = map[string]func(*godwit.ClientConn, context.CancelFunc){
	"cancel": func(_ *godwit.ClientConn, cancel context.CancelFunc) { cancel() },
	"close":  func(conn *godwit.ClientConn, _ context.CancelFunc) { _ = conn.Close() },
}

// enqueue starts n calls, half of them streams, and returns a wait for all to be cancelled.
func enqueue(ctx context.Context, t testing.TB, conn *godwit.ClientConn, n int) (wait func()) {
	var calls sync.WaitGroup
	before := conn.Snapshot().Calls
	for i := range n {
		calls.Go(func() {
			var err error
			if i%2 == 0 {
				err = call(ctx, conn, "hi")
			} else {
				_, err = echopb.NewEchoClient(conn).ClientStream(ctx)
			}
			if status.Code(err) != codes.Canceled {
				t.Errorf("got %v, want Canceled", err)
			}
		})
	}
	fixture.Until(t, "the calls to wait", func() bool { return conn.Snapshot().Calls == before+n })
	return calls.Wait
}

func TestWaitingCallsEnd(t *testing.T) {
	for queue, fill := range queues {
		for ending, end := range endings {
			t.Run(queue+"/"+ending, func(t *testing.T) {
				conn := fill(t)
				ctx, cancel := context.WithCancel(fixture.Context(t))
				defer cancel()
				wait := enqueue(ctx, t, conn, 200)
				end(conn, cancel)
				wait()
			})
		}
	}
}

// The time for each call should not grow with their number.
func BenchmarkEndWaitingCalls(b *testing.B) {
	for queue, fill := range queues {
		for ending, end := range endings {
			for _, n := range []int{5_000, 50_000} {
				b.Run(fmt.Sprintf("%s/%s/%d", queue, ending, n), func(b *testing.B) {
					for range b.N {
						b.StopTimer()
						conn := fill(b)
						ctx, cancel := context.WithCancel(b.Context())
						wait := enqueue(ctx, b, conn, n)
						b.StartTimer()
						end(conn, cancel)
						wait()
						cancel()
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/call")
				})
			}
		}
	}
}
