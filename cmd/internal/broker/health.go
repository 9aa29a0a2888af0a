package broker

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// unhealthyBelow is the availability under which the proxy asks to be spared.
const unhealthyBelow = 0.1

type healthService struct {
	arkepb.UnimplementedHealthzServer
	load   atomic.Pointer[availability]
	stores stores
	// leaving makes every status a GOAWAY.
	leaving atomic.Bool

	mu       sync.Mutex
	watchers map[*healthWatcher]struct{}
}

// A healthWatcher is an open Check call. Its handler answers checks itself, so
// the rare GOAWAY borrows the stream under a lock.
type healthWatcher struct {
	// pushing keeps a client that does not read from collecting goroutines.
	pushing atomic.Bool

	mu     sync.Mutex
	stream arkepb.Healthz_CheckServer // nil once the handler has returned
}

func (w *healthWatcher) send(health *arkepb.Health) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stream == nil {
		return nil
	}
	return w.stream.Send(health)
}

func (h *healthService) Check(stream arkepb.Healthz_CheckServer) error {
	w := &healthWatcher{stream: stream}
	h.mu.Lock()
	h.watchers[w] = struct{}{}
	h.mu.Unlock()
	defer h.remove(w)

	err := w.send(h.status("", false))
	for err == nil {
		var request *arkepb.Health
		request, err = stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if check := request.GetCheck(); check != nil {
			err = w.send(h.status(check.GetUuid(), false))
		}
	}
	return err
}

func (h *healthService) remove(w *healthWatcher) {
	h.mu.Lock()
	delete(h.watchers, w)
	h.mu.Unlock()
	w.mu.Lock()
	w.stream = nil
	w.mu.Unlock()
}

func (h *healthService) status(uuid string, goAway bool) *arkepb.Health {
	// One allocation in place of four, for the broker suite's heartbeat scenario.
	reply := new(struct {
		health arkepb.Health
		choice arkepb.Health_Status
		status arkepb.HealthStatus
		time   timestamppb.Timestamp
	})
	load, now, status := h.load.Load(), time.Now(), &reply.status
	reply.health.Resp, reply.choice.Status, status.Time = &reply.choice, status, &reply.time
	reply.time.Seconds, reply.time.Nanos = now.Unix(), int32(now.Nanosecond())
	status.Uuid, status.CpuAvailability, status.MemoryAvailability = uuid, load.cpu, load.memory
	switch {
	case goAway || h.leaving.Load():
		status.Code = arkepb.HealthStatus_GOAWAY
	case scarce(load.cpu) || scarce(load.memory) || h.stores.state() != provider.StoreOK:
		status.Code = arkepb.HealthStatus_UNHEALTHY
	}
	return &reply.health
}

func scarce(share float32) bool { return share != unknown && share < unhealthyBelow }

func (h *healthService) goAway() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		if w.pushing.CompareAndSwap(false, true) {
			go func() {
				defer w.pushing.Store(false)
				_ = w.send(h.status("", true)) // The handler meets the same error.
			}()
		}
	}
	return len(h.watchers)
}
