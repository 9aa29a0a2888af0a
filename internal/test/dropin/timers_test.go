package dropin

import (
	"context"
	"io"
	"net"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/health" // grpc-go checks health only if this is linked.
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

// These tests run on a clock of their own, over connections in memory.

func inBubble(t *testing.T, test func(*testing.T, opener)) {
	onGodwitsClients(t, func(t *testing.T, open opener) {
		synctest.Test(t, func(t *testing.T) { test(t, open) })
	})
}

// A watchedBackend is always healthy. Its Watch ends after life, as under a proxy's
// time-out; with no life it fails at once.
type watchedBackend struct {
	healthpb.UnimplementedHealthServer
	life    time.Duration
	watches atomic.Int64
}

func (b *watchedBackend) Watch(_ *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	b.watches.Add(1)
	if b.life > 0 {
		_ = stream.Send(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING})
		select {
		case <-time.After(b.life):
		case <-stream.Context().Done():
		}
	}
	return status.Error(codes.Unavailable, "stream time-out")
}

func (b *watchedBackend) open(t *testing.T, open opener) client {
	s, l := newStock(), bufconn.Listen(1<<16)
	healthpb.RegisterHealthServer(s, b)
	startOn(t, (*grpc.Server).Serve, s, l)
	return open(t, "passthrough:///echo", clientSetup{
		dialer: func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) },
		config: `{"loadBalancingConfig":[{"round_robin":{}}],"healthCheckConfig":{"serviceName":""}}`,
		params: &grpc.ConnectParams{MinConnectTimeout: time.Minute}, // This leaves the backoff at zero.
	})
}

func TestAHealthWatchThatEndsFailsNoCall(t *testing.T) {
	inBubble(t, func(t *testing.T, open opener) {
		backend := &watchedBackend{life: time.Second}
		conn := backend.open(t, open)
		for range 45 {
			fixture.OK(t, echo(t.Context(), conn))
			time.Sleep(100 * time.Millisecond)
		}
		equal(t, "watches", backend.watches.Load(), 5)
	})
}

func TestAFailingHealthWatchBacksOff(t *testing.T) {
	inBubble(t, func(t *testing.T, open opener) {
		backend := new(watchedBackend)
		backend.open(t, open).Connect()
		// The waits are 1 s and 1.6 s, each within a fifth.
		time.Sleep(2 * time.Second)
		equal(t, "watches", backend.watches.Load(), 2)
	})
}

func dialIn(l *bufconn.Listener) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) })
}

func TestGracefulStopWaitsForASlowHandshake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cut error
		s, l := newStock(grpc.Creds(shaking(func(raw net.Conn) (net.Conn, error) {
			time.Sleep(5 * time.Second)
			_, cut = raw.Write(nil)
			return raw, nil
		}))), bufconn.Listen(1<<16)
		startOn(t, onGodwit(), s, l)
		stockClient(t, "echo", dialIn(l)).Connect()
		synctest.Wait()
		s.GracefulStop()
		fixture.OK(t, cut)
	})
}

func TestNoWorkerOutlivesAServerThatIsNeverStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, l := newStock(), bufconn.Listen(1<<16)
		adopted, err := godwit.Adopt(s)
		fixture.OK(t, err)
		defer s.Stop()
		for range 2 {
			served := background(func() { _ = godwit.Serve(s, l) })
			conn := stockClient(t, "echo", dialIn(l))
			fixture.OK(t, echo(t.Context(), conn))
			synctest.Wait()
			equal(t, "workers are kept warm", adopted.Snapshot().IdleWorkers > 0, true)
			fixture.OK(t, conn.Close())
			fixture.OK(t, l.Close())
			<-served
			synctest.Wait()
			equal(t, "workers", adopted.Snapshot().Workers, 0)
			l = bufconn.Listen(1 << 16)
		}
	})
}

type breakable struct {
	net.Conn
	broken *atomic.Bool
}

func (c breakable) Write(p []byte) (int, error) {
	if c.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	return c.Conn.Write(p)
}

func goroutinesCreated() uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// A timer that is left running starts its goroutine in a user's next test, where leak checkers see it.
func TestNoTimerOutlivesCloseOrAStop(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	inBubble(t, func(t *testing.T, open opener) {
		broken, l := new(atomic.Bool), bufconn.Listen(1<<16)
		s := startNative(t, wrappingListener{l, func(conn net.Conn) net.Conn { return tunnelled{conn} }}, godwit.Protocols(godwit.Connect))
		conn := open(t, "passthrough:///echo", clientSetup{dialer: func(ctx context.Context, _ string) (net.Conn, error) {
			socket, err := l.DialContext(ctx)
			return breakable{tunnelled{socket}, broken}, err
		}})
		fixture.OK(t, echo(t.Context(), conn))
		// This connection is still in its handshake when the stop begins.
		silent, err := l.Dial()
		fixture.OK(t, err)
		synctest.Wait()

		broken.Store(true)
		fixture.OK(t, conn.Close())
		stopped := background(s.GracefulStop)
		synctest.Wait()
		fixture.OK(t, silent.Close())
		<-stopped
		synctest.Wait()

		created := goroutinesCreated()
		time.Sleep(time.Hour)
		equal(t, "goroutines started since", goroutinesCreated()-created, 0)
	})
}
