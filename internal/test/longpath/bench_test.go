package longpath

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

var paths = []struct {
	name string
	Path
}{
	{"loopback", Path{}},
	{"50ms", Path{Delay: 25 * time.Millisecond}},
	{"50ms-50MBps", Path{Delay: 25 * time.Millisecond, Rate: 50e6}},
}

// A source sends its request back as often as that says, or for ever.
type source struct {
	echopb.UnimplementedEchoServer
	sent atomic.Int64
}

func (*source) Unary(_ context.Context, m *echopb.Message) (*echopb.Message, error) { return m, nil }

func (s *source) ServerStream(m *echopb.Message, out grpc.ServerStreamingServer[echopb.Message]) error {
	for i := uint32(0); m.GetCount() == 0 || i < m.GetCount(); i++ {
		if err := out.Send(m); err != nil {
			return err
		}
		s.sent.Add(1)
	}
	return nil
}

func check[T any](b *testing.B) func(T, error) T {
	return func(value T, err error) T {
		if err != nil {
			b.Fatal(err)
		}
		return value
	}
}

func relay(b *testing.B, path Path, address string) string {
	if path == (Path{}) {
		return address
	}
	listener := check[net.Listener](b)(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				continue
			}
			path.Join(near, far)
		}
	}()
	return listener.Addr().String()
}

// eachStack gives run a client and a server of each stack, on each path.
func eachStack(b *testing.B, run func(*testing.B, echopb.EchoClient, *source)) {
	for _, path := range paths {
		for _, stack := range []string{"grpc-go", "Godwit"} {
			b.Run(path.name+"/"+stack, func(b *testing.B) {
				listener := check[net.Listener](b)(net.Listen("tcp", "127.0.0.1:0"))
				server, service, dial := grpc.NewServer(), new(source), grpc.NewClient
				echopb.RegisterEchoServer(server, service)
				serve := server.Serve
				if stack == "Godwit" {
					serve, dial = func(l net.Listener) error { return godwit.Serve(server, l) }, godwit.NewClientConn
				}
				go func() { _ = serve(listener) }()
				defer server.Stop()
				conn := check[*grpc.ClientConn](b)(dial(relay(b, path.Path, listener.Addr().String()), grpc.WithTransportCredentials(insecure.NewCredentials())))
				defer conn.Close()
				run(b, echopb.NewEchoClient(conn), service)
			})
		}
	}
}

type replies = grpc.ServerStreamingClient[echopb.Message]

const messageSize = 10_000

func open(b *testing.B, client echopb.EchoClient, count uint32) replies {
	return check[replies](b)(client.ServerStream(b.Context(), &echopb.Message{Payload: make([]byte, messageSize), Count: count}))
}

func read(b *testing.B, from replies, n int) {
	for range n {
		if _, err := from.Recv(); err != nil {
			b.Error(err)
			return
		}
	}
}

// BenchmarkDownload takes 200 MB on one stream of a new connection.
func BenchmarkDownload(b *testing.B) {
	const messages = 20_000
	eachStack(b, func(b *testing.B, client echopb.EchoClient, _ *source) {
		b.SetBytes(messages * messageSize)
		for b.Loop() {
			read(b, open(b, client, messages), messages)
		}
	})
}

// BenchmarkCalls makes 20 calls in turn, each of which carries 1 MB.
func BenchmarkCalls(b *testing.B) {
	const calls, messages = 20, 100
	b.Run("unary", func(b *testing.B) {
		eachStack(b, func(b *testing.B, client echopb.EchoClient, _ *source) {
			b.SetBytes(calls * messages * messageSize)
			for b.Loop() {
				for range calls {
					check[*echopb.Message](b)(client.Unary(b.Context(), &echopb.Message{Payload: make([]byte, messages*messageSize)}))
				}
			}
		})
	})
	b.Run("stream", func(b *testing.B) {
		eachStack(b, func(b *testing.B, client echopb.EchoClient, _ *source) {
			b.SetBytes(calls * messages * messageSize)
			for b.Loop() {
				for range calls {
					stream := open(b, client, messages)
					read(b, stream, messages)
					_, _ = stream.Recv() // This is the end.
				}
			}
		})
	})
}

func liveMiB() float64 {
	runtime.GC()
	runtime.GC() // This empties the pools.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkStalledReaders reports what both ends hold for each stream whose reader has
// taken so many messages as fast as it could, and then stopped.
func BenchmarkStalledReaders(b *testing.B) {
	for _, c := range []struct {
		name              string
		streams, messages int
	}{{"50 after 10kB", 50, 1}, {"12 after 10MB", 12, 1000}, {"1 after 100MB", 1, 10_000}} {
		b.Run(c.name, func(b *testing.B) {
			eachStack(b, func(b *testing.B, client echopb.EchoClient, service *source) {
				read(b, open(b, client, 1), 1)
				for b.Loop() {
					before := liveMiB()
					var readers sync.WaitGroup
					for range c.streams {
						stream := open(b, client, 0)
						readers.Go(func() { read(b, stream, c.messages) })
					}
					readers.Wait()
					for last := int64(-1); last != service.sent.Load(); time.Sleep(500 * time.Millisecond) {
						last = service.sent.Load()
					}
					b.ReportMetric((liveMiB()-before)/float64(c.streams), "MiB/stream")
				}
			})
		})
	}
}
