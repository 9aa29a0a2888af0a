package pools

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

// keepCalling makes unary calls and uploads until end is called, and fails the test
// for any that is lost.
func keepCalling(t *testing.T, conn *godwit.ClientConn) (end func()) {
	var (
		ended   atomic.Bool
		callers sync.WaitGroup
	)
	for i := range 8 {
		callers.Go(func() {
			for !ended.Load() {
				var err error
				if i == 0 {
					err = upload(t.Context(), conn)
				} else {
					err = call(t.Context(), conn, "hi")
				}
				if err != nil {
					t.Errorf("a call was lost: %v", err)
				}
			}
		})
	}
	return func() {
		ended.Store(true)
		callers.Wait()
	}
}

func (b *backend) awaitCalls(t *testing.T) {
	t.Helper()
	fixture.Until(t, "calls to arrive", func() bool { return b.Snapshot().TotalStreams > 200 })
}

func TestHTTP1ClientLosesNoCallToAGracefulStop(t *testing.T) {
	for range 3 {
		leaves, stays := startBackend(t), startBackend(t)
		conn := connect(t, []string{leaves.address, stays.address}, overHTTP1()...)
		// A socket that the kernel has accepted and the server has not is reset by the
		// stop, which no client can tell from a crash. So the pool is filled first.
		held := leaves.hold(t, conn, 16)
		leaves.release()
		held()
		end := keepCalling(t, conn)
		leaves.awaitCalls(t)
		leaves.GracefulStop()
		stays.awaitCalls(t)
		end()
	}
}

func TestHTTP1ClientLosesNoCallToMaxConnectionAge(t *testing.T) {
	b := startBackend(t, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 20 * time.Millisecond}))
	conn := connect(t, []string{b.address}, overHTTP1()...)
	defer keepCalling(t, conn)()
	fixture.Until(t, "sockets to age", func() bool { return b.Snapshot().TotalConnections > 200 })
	wantConnections(t, conn, 1)
}
