package jetstream

import (
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// unlimited is a size that no store reaches and no sum overflows.
	unlimited = 1 << 60
	// measureLifetime is how long a measurement is trusted, since other
	// programs may fill the volume too.
	measureLifetime = 20 * time.Millisecond
	// recordOverhead is above what JetStream stores beside a payload.
	recordOverhead = 256
	// startRoom is the free space without which the server cannot load its streams.
	startRoom = 64 << 10
)

// A volume is the file system under the data directory, in bytes.
type volume struct{ size, free int64 }

// reserve is the free space that publishes must leave. Draining needs it because
// an ack is itself a record, a move writes its copy first, and JetStream frees
// space in blocks of 4 MiB.
func (v volume) reserve() int64 { return min(max(v.size/8, 16<<20), v.size/2, 256<<20) }

// ballast is the size of ballastFile.
func (v volume) ballast() int64 { return min(v.size/16, 8<<20) }

// floor is the free space that even moves must leave, for acks and leases.
func (v volume) floor() int64 { return v.ballast() / 4 }

// A purpose says which part of the store a write may use.
type purpose int

const (
	// publishing adds a message, and stops at the limit or the reserve.
	publishing purpose = iota
	// moving copies a message whose original is about to go, and stops at the floor.
	moving
)

// A budget decides which writes the embedded store takes. The server's own
// limit cannot, as it refuses the writes that drain a queue along with the rest.
type budget struct {
	dir     string
	limit   int64
	measure func(dir string) (volume, error)
	// stored returns the bytes of the messages in the server.
	stored func() int64

	// mu guards the fields below, and those of every account.
	mu       sync.Mutex
	measured time.Time
	volume   volume
	used     int64
	// inFlight is admitted and not yet answered. unmeasured is what the last
	// measurement may have missed: inFlight as it was, and all admitted since.
	inFlight, unmeasured int64
	// wanted is the room that ends the state of being full, or 0.
	wanted int64
	// shed is when some of the ballast was last given up.
	shed time.Time
}

// refreshLocked keeps the old figures if the volume cannot be measured, in
// which case the check for a writable directory fails too.
func (b *budget) refreshLocked() {
	b.measured = time.Now()
	b.unmeasured = b.inFlight
	b.used = b.stored()
	v, err := b.measure(b.dir)
	if err != nil {
		return
	}
	b.volume = v
	if v.free < v.floor() && time.Since(b.shed) > shedInterval {
		b.shedBallastLocked(v.floor())
	}
}

func (b *budget) roomLocked(why purpose) int64 {
	if why == moving {
		return b.volume.free - b.volume.floor() - b.unmeasured
	}
	return min(b.limit-b.used, b.volume.free-b.volume.reserve()) - b.unmeasured
}

func (b *budget) admitLocked(size int64, why purpose) error {
	if time.Since(b.measured) > measureLifetime || size > b.roomLocked(why) {
		b.refreshLocked()
	}
	if why == moving && size > b.roomLocked(why) {
		b.shedBallastLocked(size - b.roomLocked(why) + startRoom)
	}
	if size > b.roomLocked(why) {
		// A message that would never fit must not leave an empty store full.
		capacity := b.roomLocked(publishing) + b.unmeasured + b.used
		b.wanted = min(size, capacity/2)
		return status.Errorf(codes.ResourceExhausted, "the embedded store is full: %s", b.explainLocked())
	}
	b.inFlight += size
	b.unmeasured += size
	return nil
}

func (b *budget) explainLocked() string {
	size := func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
	if b.limit-b.used < b.volume.free-b.volume.reserve() {
		return fmt.Sprintf("it holds %s, and --max-store-size is %s; consume messages or raise the limit", size(b.used), size(b.limit))
	}
	return fmt.Sprintf("its volume has %s free, and %s is kept for draining; consume messages or free space",
		size(b.volume.free), size(b.volume.reserve()))
}

// A reading is the budget at one moment.
type reading struct {
	volume volume
	// full explains why publishes are refused, or is empty.
	full string
}

func (b *budget) read() reading {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refreshLocked()
	if b.roomLocked(publishing) < max(b.wanted, recordOverhead) {
		return reading{volume: b.volume, full: b.explainLocked()}
	}
	b.wanted = 0
	return reading{volume: b.volume}
}

// An account is one connection's share of the writes in flight. It is nil for
// an outside server, which keeps its own limits.
type account struct {
	budget   *budget
	inFlight int64
	closed   bool
}

// admit makes room for copies of a payload. Each must be passed to done when the
// server has answered it.
func (a *account) admit(payload []byte, copies int, why purpose) error {
	if a == nil || copies == 0 {
		return nil
	}
	size := int64(copies) * recordSize(payload)
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.closed {
		return nil // The write is about to fail with the connection.
	}
	err := a.budget.admitLocked(size, why)
	if err == nil {
		a.inFlight += size
	}
	return err
}

func (a *account) done(payload []byte, copies int) {
	if a == nil {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	size := min(int64(copies)*recordSize(payload), a.inFlight)
	a.inFlight -= size
	a.budget.inFlight -= size
}

// close writes off what will never be answered.
func (a *account) close() {
	if a == nil {
		return
	}
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.budget.inFlight -= a.inFlight
	a.inFlight = 0
	a.closed = true
}

func recordSize(payload []byte) int64 { return int64(len(payload)) + recordOverhead }
