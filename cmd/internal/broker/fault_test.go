package broker_test

import (
	"context"
	"encoding/binary"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/internal/arkepb"
)

// TestNothingConfirmedIsLost is not parallel with other tests, since it kills
// the RabbitMQ node that they share.
func TestNothingConfirmedIsLost(t *testing.T) {
	t.Run("amqp091", func(t *testing.T) {
		t.Parallel()
		config := rabbitConfig(t)
		runFaults(t, config, via(t, config), func() {
			for _, action := range []string{"kill", "start"} {
				if out, err := exec.Command(rabbitScript, action).CombinedOutput(); err != nil {
					t.Fatalf("rabbitmq.sh %s: %v\n%s", action, err, out)
				}
			}
		})
	})
	t.Run("nats", func(t *testing.T) {
		t.Parallel()
		dir := t.TempDir()
		broker := startProcess(t, "nats", dir, "0")
		port := portOf(broker.address)
		config := &arkepb.ConnectionConfiguration{Provider: "nats", Host: "127.0.0.1", Port: port}
		runFaults(t, config, via(t, config), func() {
			broker.kill()
			startProcess(t, "nats", dir, strconv.Itoa(int(port)))
		})
	})
}

// Killing a proxy kills its embedded broker too.
func TestEmbeddedBrokerSurvivesKill(t *testing.T) {
	t.Parallel()
	f := newFlow(t, embeddedConfig(t), 8000)
	f.run(map[string]func(){"kill the proxy": f.killProxy})
}

func runFaults(t *testing.T, config *arkepb.ConnectionConfiguration, link *link, killBroker func()) {
	f := newFlow(t, config, 100_000)
	f.run(map[string]func(){
		"kill the proxy":  f.killProxy,
		"kill the broker": killBroker,
		"cut the link": func() {
			link.setDown(true)
			time.Sleep(time.Second)
			link.setDown(false)
		},
		"drop the consumer": func() { f.consumerConn.Load().Close() },
	})
}

// A flow publishes numbered messages, each until it is confirmed and never
// again, and consumes them. Both sides redial, as applications do.
type flow struct {
	t      *testing.T
	config *arkepb.ConnectionConfiguration
	source *arkepb.Source
	total  int64

	flags   []string
	process *process
	address atomic.Pointer[string]

	// allowed paces the publisher, so that every fault meets traffic.
	allowed   atomic.Int64
	confirmed atomic.Int64
	resent    atomic.Int64

	consumerConn atomic.Pointer[grpc.ClientConn]
	// ignoring is a connection on which the consumer takes deliveries without
	// counting or acknowledging them, so they count only if they come back.
	ignoring atomic.Pointer[grpc.ClientConn]
	ignored  atomic.Int64
	// seen and duplicates belong to the consumer's goroutine.
	seen       []bool
	duplicates int
	distinct   atomic.Int64
}

func newFlow(t *testing.T, config *arkepb.ConnectionConfiguration, total int64) *flow {
	f := &flow{t: t, config: config, source: queue(nil), total: total, seen: make([]bool, total), flags: proxyFlags(t, nil)}
	f.source.PrefetchCount = 500
	f.startProxy()
	dial(t, f.process.address).connect(config).declare(f.source)
	return f
}

func (f *flow) startProxy() {
	f.process = startProcess(f.t, "proxy", f.flags...)
	f.address.Store(&f.process.address)
}

func (f *flow) killProxy() {
	f.process.kill()
	f.startProxy()
}

// run injects the faults in a random order. Each strikes while publishes are
// unconfirmed, deliveries are unsettled and the queue has a backlog.
func (f *flow) run(faults map[string]func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var sides sync.WaitGroup
	defer sides.Wait()
	defer cancel()
	var unconfirmed []int64
	for n := range f.total {
		unconfirmed = append(unconfirmed, n)
	}
	sides.Go(func() {
		f.redial(ctx, func(ctx context.Context, conn *grpc.ClientConn) { unconfirmed = f.publish(ctx, conn, unconfirmed) })
	})
	sides.Go(func() { f.redial(ctx, f.consume) })

	stage, mark := f.total/int64(len(faults)+1), int64(0)
	for name, fault := range faults {
		mark += stage
		f.allowed.Store(mark - 2000)
		f.await("confirms", &f.confirmed, mark-2000)
		f.await("deliveries", &f.distinct, mark-2000)
		f.ignored.Store(0)
		f.ignoring.Store(f.consumerConn.Load())
		f.allowed.Store(mark + stage - 2000)
		f.await("confirms", &f.confirmed, mark)
		f.await("unsettled deliveries", &f.ignored, 1)
		f.t.Logf("%s, with %d confirmed and %d consumed", name, f.confirmed.Load(), f.distinct.Load())
		fault()
	}
	f.allowed.Store(f.total)
	f.await("confirms", &f.confirmed, f.total)
	f.await("deliveries", &f.distinct, f.total)
	cancel()
	sides.Wait()
	f.t.Logf("all %d arrived; %d were published again and %d arrived twice", f.total, f.resent.Load(), f.duplicates)
}

// await fails only when the count stops moving, however slow the machine.
func (f *flow) await(what string, count *atomic.Int64, want int64) {
	f.t.Helper()
	for last, moved := count.Load(), time.Now(); last < want; time.Sleep(2 * time.Millisecond) {
		if now := count.Load(); now != last {
			last, moved = now, time.Now()
		} else if time.Since(moved) > patience {
			f.t.Fatalf("%s stopped at %d of %d", what, last, want)
		}
	}
}

// redial runs session on one connection after another.
func (f *flow) redial(ctx context.Context, session func(context.Context, *grpc.ClientConn)) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		conn, err := grpc.NewClient(*f.address.Load(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			f.t.Error(err)
			return
		}
		if _, err := arkepb.NewProducerClient(conn).Connect(ctx, f.config); err == nil {
			session(ctx, conn)
		}
		conn.Close()
	}
}

// publish sends numbers until one fails, and returns those not confirmed.
func (f *flow) publish(ctx context.Context, conn *grpc.ClientConn, numbers []int64) (unconfirmed []int64) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	stream, err := arkepb.NewProducerClient(conn).Publish(ctx)
	if err != nil {
		return numbers
	}
	var sent atomic.Int64
	sender.Go(func() {
		for _, n := range numbers {
			for n >= f.allowed.Load() && stream.Context().Err() == nil {
				time.Sleep(2 * time.Millisecond)
			}
			body := binary.BigEndian.AppendUint64(nil, uint64(n))
			if stream.Send(&arkepb.Message{Address: f.source.Address, Body: body, Persistent: true}) != nil {
				return
			}
			sent.Add(1)
		}
	})
	for answered := int64(0); ; answered++ {
		if response, _ := stream.Recv(); !response.GetSuccess() {
			f.resent.Add(sent.Load() - answered)
			return numbers[answered:]
		}
		f.confirmed.Add(1)
	}
}

func (f *flow) consume(ctx context.Context, conn *grpc.ClientConn) {
	f.consumerConn.Store(conn)
	stream, err := arkepb.NewConsumerClient(conn).Consume(ctx)
	if err != nil || stream.Send(sourceRequest(f.source)) != nil {
		return
	}
	for {
		response, err := stream.Recv()
		message := response.GetMsg()
		switch {
		case err != nil:
			return
		case message == nil:
			continue
		case f.ignoring.Load() == conn:
			f.ignored.Add(1)
			continue
		}
		if n := binary.BigEndian.Uint64(message.GetBody()); f.seen[n] {
			f.duplicates++
		} else {
			f.seen[n] = true
			f.distinct.Add(1)
		}
		_ = stream.Send(ackRequest(&arkepb.MessageConsumed{Uuid: message.GetUuid()})) // Recv has the reason for a failure.
	}
}
