package client

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

// stacks runs a benchmark with each stack on both ends, in this process.
// route returns the address that the client dials, given the server's.
func stacks(b *testing.B, route func(*testing.B, string) string, run func(*testing.B, echopb.EchoClient)) {
	b.Run("stack=grpc-go", func(b *testing.B) {
		server, listener := grpc.NewServer(), fixture.ListenOn(b, "tcp", "127.0.0.1:0")
		demo.Register(server)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		cc, err := grpc.NewClient(route(b, listener.Addr().String()), grpc.WithTransportCredentials(insecure.NewCredentials()))
		fixture.OK(b, err)
		defer cc.Close()
		run(b, echopb.NewEchoClient(cc))
	})
	b.Run("stack=godwit", func(b *testing.B) {
		_, address := fixture.StartAt(b, "127.0.0.1:0")
		_, echo := fixture.Dial(b, route(b, address))
		run(b, echo)
	})
}

func BenchmarkClientUnary(b *testing.B) {
	plain := func() (context.Context, context.CancelFunc) { return context.Background(), func() {} }
	annotated := func() (context.Context, context.CancelFunc) {
		ctx := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer 0123456789", "tenant", "acme", "region", "north")
		return context.WithTimeout(ctx, time.Minute)
	}
	for _, load := range []struct {
		name          string
		size, callers int
		context       func() (context.Context, context.CancelFunc)
	}{
		{"serial", 0, 1, plain},
		{"8KiB", 8 << 10, 6, plain},
		{"metadata", 32, 6, annotated},
	} {
		request := &echopb.Message{Payload: make([]byte, load.size)}
		b.Run("load="+load.name, func(b *testing.B) {
			stacks(b, func(_ *testing.B, address string) string { return address }, func(b *testing.B, echo echopb.EchoClient) {
				fixture.OK(b, fixture.Echo(b.Context(), echo))
				var (
					callers sync.WaitGroup
					calls   atomic.Int64
				)
				b.ReportAllocs()
				b.ResetTimer()
				for range load.callers {
					callers.Go(func() {
						for calls.Add(1) <= int64(b.N) {
							ctx, cancel := load.context()
							reply, err := echo.Unary(ctx, request)
							if cancel(); err != nil || len(reply.GetPayload()) != load.size {
								b.Errorf("got %d bytes and %v", len(reply.GetPayload()), err)
								return
							}
						}
					})
				}
				callers.Wait()
				b.StopTimer()
			})
		})
	}
}

// BenchmarkClientDistantStream moves b.N messages of 256 KiB in one stream of a
// new connection whose round trip is 50 ms. Give it -benchtime 1024x.
func BenchmarkClientDistantStream(b *testing.B) {
	const size = 256 << 10
	route := func(b *testing.B, address string) string { return startClientDelay(b, address, 25*time.Millisecond) }
	move := func(transfer func(context.Context, echopb.EchoClient, int) (int, error)) func(*testing.B) {
		return func(b *testing.B) {
			stacks(b, route, func(b *testing.B, echo echopb.EchoClient) {
				fixture.OK(b, fixture.Echo(b.Context(), echo))
				b.SetBytes(size)
				b.ResetTimer()
				moved, err := transfer(b.Context(), echo, b.N)
				b.StopTimer()
				fixture.OK(b, err)
				fixture.Equal(b, "messages", moved, b.N)
			})
		}
	}
	payload := make([]byte, size)
	b.Run("way=down", move(func(ctx context.Context, echo echopb.EchoClient, n int) (int, error) {
		stream, err := echo.ServerStream(ctx, &echopb.Message{Payload: payload, Count: uint32(n)})
		for moved := 0; err == nil; moved++ {
			if _, err = stream.Recv(); errors.Is(err, io.EOF) {
				return moved, nil
			}
		}
		return 0, err
	}))
	b.Run("way=up", move(func(ctx context.Context, echo echopb.EchoClient, n int) (int, error) {
		stream, err := echo.ClientStream(ctx)
		for ; n > 0 && err == nil; n-- {
			err = stream.Send(&echopb.Message{Payload: payload})
		}
		if err != nil {
			return 0, err
		}
		reply, err := stream.CloseAndRecv()
		return int(reply.GetCount()), err
	}))
}

// startClientDelay relays connections to address, holding bytes for delay each way.
func startClientDelay(t testing.TB, address string, delay time.Duration) string {
	listener := fixture.Listen(t)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				_ = near.Close()
				continue
			}
			go relay(far, near, delay)
			go relay(near, far, delay)
		}
	}()
	return listener.Addr().String()
}

func relay(to, from net.Conn, delay time.Duration) {
	type parcel struct {
		data []byte
		due  time.Time
	}
	parcels := make(chan parcel, 1<<14) // more than either stack's largest window fills
	go func() {
		defer close(parcels)
		room := make([]byte, 256<<10)
		for n, err := from.Read(room); err == nil; n, err = from.Read(room) {
			parcels <- parcel{append([]byte(nil), room[:n]...), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range parcels {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // a failure shows in the call
	}
}
