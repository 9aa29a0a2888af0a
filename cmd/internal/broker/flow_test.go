//go:build unix

package broker_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/arkepb"
)

// flowBody is the size of a flow's messages, which start with their number.
const flowBody = 256

// A plan is what workers do with a message.
type plan int

const (
	planAck plan = iota
	// planRetry acknowledges the message only when it comes back after a delay.
	planRetry
	// planReject is for the source that has a dead-letter address.
	planReject
	// planCrash abandons the call, every time, on the source that has none.
	planCrash
)

// A fate is how a message was accounted for.
type fate int32

const (
	fateUnknown fate = iota
	fateAcked
	fateDeadLettered
	fateParked
)

// A flow publishes numbered messages, each until it is confirmed and never
// again, and follows each to its fate. All sides redial, as applications do.
type flow struct {
	t      *testing.T
	config *arkepb.ConnectionConfiguration
	// Even numbers go to the first source, which has a dead-letter address.
	sources [2]*arkepb.Source
	total   int64

	flags   []string
	process *process
	address atomic.Pointer[string]

	// allowed paces the publisher, so that every fault meets traffic.
	allowed   atomic.Int64
	confirmed atomic.Int64
	resent    atomic.Int64
	// refused counts the publishes that met a full store.
	refused atomic.Int64

	// While stalled is set, a worker holds its next delivery, and then abandons
	// the call. Such a delivery counts only if it comes back.
	stalled atomic.Bool
	held    atomic.Int64
	// departures counts the workers that half-closed with deliveries unsettled.
	departures atomic.Int64

	fates     []atomic.Int32
	accounted atomic.Int64
}

func newFlow(t *testing.T, config *arkepb.ConnectionConfiguration, total int64, flags ...string) *flow {
	f := &flow{t: t, config: config, total: total, fates: make([]atomic.Int32, total)}
	f.flags = proxyFlags(t, append(flags, "--max-acquired-count=3", "--drain-timeout=500ms", "--log-level=error"))
	for i, options := range []map[string]string{{"DeadLetterAddress": unique()}, nil} {
		f.sources[i] = queue(options)
		f.sources[i].PrefetchCount = 100
	}
	f.startProxy()
	return f
}

// declare makes the sources through a broker's node, which then leads them.
func (f *flow) declare(config *arkepb.ConnectionConfiguration) {
	c := dial(f.t, f.process.address).connect(config)
	defer c.conn.Close()
	for _, source := range f.sources {
		c.declare(source)
	}
}

func (f *flow) planOf(n int64) plan {
	switch {
	// These are four odd numbers, the first of them early.
	case n%(f.total/8*2) == 101:
		return planCrash
	case n%20 == 0:
		return planReject
	case n%20 <= 2:
		return planRetry
	}
	return planAck
}

func (f *flow) startProxy() {
	f.process = startProcess(f.t, "proxy", f.flags...)
	f.address.Store(&f.process.address)
}

func (f *flow) killProxy() {
	f.process.kill()
	f.startProxy()
}

func (f *flow) restartProxy() {
	check(f.t, f.process.Process.Signal(syscall.SIGTERM))
	check(f.t, f.process.Wait())
	f.startProxy()
}

// A fault is one thing that goes wrong, and is put right before it returns.
type fault struct {
	name   string
	strike func()
}

// run injects the faults in a random order. Each strikes while publishes are
// unconfirmed, deliveries are unsettled, retries wait and the queues have a backlog.
func (f *flow) run(faults ...fault) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var sides sync.WaitGroup
	defer sides.Wait()
	defer cancel()
	f.start(ctx, &sides)

	rand.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	// Each fault takes two steps, and some take more of their own.
	step := f.total / int64(2*len(faults)+5)
	f.warmUp(step)
	for _, fault := range faults {
		mark := f.allow(step)
		f.await("confirms", &f.confirmed, mark)
		// The rest may be parked, or waiting for a retry.
		f.await("messages with a known fate", &f.accounted, mark/2)
		f.held.Store(0)
		f.stalled.Store(true)
		f.refused.Store(0)
		f.allow(step)
		eventually(f.t, "a backlog", func() bool { return f.confirmed.Load() >= mark+step/4 || f.refused.Load() > 0 })
		f.await("unsettled deliveries", &f.held, 1)
		f.t.Logf("%s, with %d confirmed and %d accounted for", fault.name, f.confirmed.Load(), f.accounted.Load())
		fault.strike()
		f.stalled.Store(false)
	}
	f.allowed.Store(f.total)
	f.await("confirms", &f.confirmed, f.total)
	f.await("messages with a known fate", &f.accounted, f.total)
	cancel()
	sides.Wait()
	f.audit()
}

// warmUp has the queues for retries and parked messages created. RabbitMQ 4.2
// may not recover a quorum queue that was being created when its node was killed.
func (f *flow) warmUp(messages int64) {
	f.await("messages with a known fate", &f.accounted, f.allow(messages)/2)
	c := dial(f.t, f.process.address).connect(f.config)
	defer c.conn.Close()
	eventually(f.t, "a parked message", func() bool { return len(parkedBodies(c.ctx, c.conn, f.sources[1])) > 0 })
	time.Sleep(time.Second)
}

// allow lets the publisher go on for some messages, and returns where it will stop.
func (f *flow) allow(more int64) int64 {
	f.allowed.Store(min(f.confirmed.Load()+more, f.total))
	return f.allowed.Load()
}

func (f *flow) start(ctx context.Context, sides *sync.WaitGroup) {
	side := func(session func(context.Context, *grpc.ClientConn)) {
		sides.Go(func() { f.redial(ctx, session) })
	}
	var unconfirmed []int64
	for n := range f.total {
		unconfirmed = append(unconfirmed, n)
	}
	side(func(ctx context.Context, conn *grpc.ClientConn) { unconfirmed = f.publish(ctx, conn, unconfirmed) })
	for _, source := range f.sources {
		// One worker stays for as long as it can, and the other leaves early.
		side(func(ctx context.Context, conn *grpc.ClientConn) { f.work(ctx, conn, source, 10*f.total) })
		side(func(ctx context.Context, conn *grpc.ClientConn) { f.work(ctx, conn, source, 1+rand.Int64N(20)) })
	}
	side(f.collectDeadLetters)
	side(f.watchParked)
}

// audit checks that every plan was seen through. A message may also be
// dead-lettered or parked for having shared too many abandoned calls.
func (f *flow) audit() {
	counts := make(map[fate]int64)
	for n := range f.total {
		got := fate(f.fates[n].Load())
		counts[got]++
		if plan := f.planOf(n); plan == planCrash && got != fateParked || plan == planReject && got == fateAcked {
			f.t.Errorf("message %d with plan %d had fate %d", n, plan, got)
		}
	}
	f.t.Logf("of %d, %d were acked, %d dead-lettered and %d parked; %d were published again and %d workers left early",
		f.total, counts[fateAcked], counts[fateDeadLettered], counts[fateParked], f.resent.Load(), f.departures.Load())
	if counts[fateAcked] < f.total/2 || counts[fateDeadLettered] == 0 || counts[fateParked] == 0 || f.departures.Load() == 0 {
		f.t.Error("most messages should be acked, some dead-lettered and some parked, and some workers should leave early")
	}
}

func numberOf(body []byte) int64 { return int64(binary.BigEndian.Uint64(body)) }

func (f *flow) record(body []byte, outcome fate) {
	if f.fates[numberOf(body)].CompareAndSwap(int32(fateUnknown), int32(outcome)) {
		f.accounted.Add(1)
	}
}

// await fails only when the count stops moving, however slow the machine.
func (f *flow) await(what string, count *atomic.Int64, want int64) {
	f.t.Helper()
	for last, moved := count.Load(), time.Now(); last < want; time.Sleep(2 * time.Millisecond) {
		if now := count.Load(); now != last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > patience {
			f.t.Fatalf("%s stopped at %d of %d; the first without a fate are %v", what, last, want, f.missing())
		}
	}
}

func (f *flow) missing() []int64 {
	var first []int64
	for n := int64(0); n < f.total && len(first) < 20; n++ {
		if fate(f.fates[n].Load()) == fateUnknown {
			first = append(first, n)
		}
	}
	return first
}
