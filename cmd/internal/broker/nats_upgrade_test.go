package broker_test

import (
	"flag"
	"math"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/godwit/godwit/internal/arkepb"
)

var firstRelease = flag.String("first-release", "", "write the sample of a killed proxy with this build of the first release")

// killedSample is the data directory of release c48e46e, killed while it had
// messages in flight and retries waiting.
var killedSample = filepath.Join("testdata", "data-v1-killed.zip")

// The sample's sources. Their names and settings are part of the sample.
var (
	busyQueue = &arkepb.Source{
		Name: "busy", Address: topic("busy", "key"), PrefetchCount: 2, Options: map[string]string{"DeadLetterAddress": "dead"},
	}
	perishableQueue = &arkepb.Source{
		Name: "perishable", Address: topic("perishable", "key"), PrefetchCount: 1, Options: map[string]string{"MessageTTL": "5000"},
	}
	busyStream = streamSource("busy log", "continue")
)

func makeKilledSample(t *testing.T) {
	dir := t.TempDir()
	release := &process{Cmd: exec.Command(*firstRelease, "--port=0", "--otel-sdk-disabled", "--data-dir="+dir)}
	out, err := release.StdoutPipe()
	check(t, err)
	check(t, release.Start())
	defer release.kill()
	c := dial(t, readAddress(t, out)).connect(embeddedConfig(t))

	busy, perishable, stream := c.subscribe(busyQueue), c.subscribe(perishableQueue), c.subscribe(busyStream)
	c.publish(busyQueue.Address, "acked", "rejected", "due soon", "due in decades", "in flight 1", "in flight 2", "waiting")
	busy.take("acked")
	busy.nack(busy.expect("rejected"), 0)
	busy.nack(busy.expect("due soon"), 3)
	busy.nack(busy.expect("due in decades"), math.MaxInt32)
	busy.expect("in flight 1")
	busy.expect("in flight 2")
	c.publish(perishableQueue.Address, "due in decades", "stale")
	perishable.nack(perishable.expect("due in decades"), math.MaxInt32)
	c.publish(busyStream.Address, "0", "1")
	stream.take("0")
	time.Sleep(time.Second) // The server writes a consumer's state a little later.
	release.kill()
	packDirectory(t, dir, killedSample)
}

// The embedded server and an outside one keep the same objects, so the one sample
// serves for both.
func TestTheFirstReleasesMessagesSurviveAnUpgrade(t *testing.T) {
	t.Parallel()
	if *firstRelease != "" {
		makeKilledSample(t)
	}
	expectWhole := func(t *testing.T, c *client) {
		expectEqual(t, "the queue's count", c.stats(busyQueue).GetMessageCount(), 5)
		s, retries := c.subscribe(busyQueue), make(map[string]string)
		for range 4 {
			message := s.delivery()
			retries[string(message.GetBody())] = "retry " + message.GetHeaders()["x-retry-count"]
			s.ack(message)
		}
		for body, want := range map[string]string{"in flight 1": "retry ", "in flight 2": "retry ", "waiting": "retry ", "due soon": "retry 1"} {
			expectEqual(t, body, retries[body], want)
		}
		s.expectSilence()
		expectEqual(t, "the number of retries that still wait", c.stats(busyQueue).GetMessageCount(), 1)
		c.subscribe(deadLetters(busyQueue)).take("rejected")
		c.subscribe(busyStream).take("1")
	}

	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		dir := unpackDirectory(t, killedSample)
		for range 2 {
			p := startProxy(t, "--data-dir="+dir)
			c := dial(t, p.address).connect(embeddedConfig(t))
			awaitStore(c, p, "ok")
			eventually(t, "the retry alone to outlast MessageTTL", func() bool { return c.stats(perishableQueue).GetMessageCount() == 1 })
			p.stop()
		}
		c := dial(t, startProxy(t, "--data-dir="+dir).address).connect(embeddedConfig(t))
		expectWhole(t, c)
		c.subscribe(perishableQueue).expectSilence()
		expectEqual(t, "the perishable queue's count", c.stats(perishableQueue).GetMessageCount(), 1)
	})
	t.Run("outside", func(t *testing.T) {
		t.Parallel()
		s, err := newNATS(&server.Options{StoreDir: unpackDirectory(t, killedSample)})
		check(t, err)
		t.Cleanup(s.Shutdown)
		config := &arkepb.ConnectionConfiguration{Provider: "nats", Host: "127.0.0.1", Port: portOf(s.Addr().String())}
		expectWhole(t, dial(t, startProxy(t).address).connect(config))
	})
}
