package broker_test

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/godwit/godwit/internal/arkepb"
)

var writeParkedSample = flag.Bool("write-parked-sample", false, "write the sample data directory that has parked messages")

// parkedSample holds what version 1 of the format gained after the first release:
// a parked message, a return in good order, a MessageTTL that the proxy enforces,
// and an offset that names its stream's incarnation.
var parkedSample = filepath.Join("testdata", "data-v1-parked.zip")

// The sample's sources. Their names and settings are part of the sample.
var (
	poisonedQueue = &arkepb.Source{Name: "poisoned", Address: topic("poisoned", "key")}
	returnedQueue = &arkepb.Source{Name: "returned", Address: topic("returned", "key")}
	expiringQueue = &arkepb.Source{
		Name: "expiring", Address: topic("expiring", "key"), Options: map[string]string{"MessageTTL": "5000", "DeadLetterAddress": "dead"},
	}
	resumedStream = streamSource("resumed", "continue")
)

// startOnParkedSample starts a proxy that parks a message after one failed delivery.
func startOnParkedSample(t *testing.T, dir string) fixture {
	return fixture{startProxy(t, "--data-dir="+dir, "--max-acquired-count=0"), embeddedConfig(t)}
}

func makeParkedSample(t *testing.T) {
	dir := t.TempDir()
	f := startOnParkedSample(t, dir)
	c := f.client(t)

	c.declare(poisonedQueue)
	c.publishMessage(&arkepb.Message{Address: poisonedQueue.Address, Body: []byte("poison"), Headers: map[string]string{"kept": "yes"}})
	c.abandon(poisonedQueue, "poison")
	poisoned := c.subscribe(poisonedQueue)
	f.proxy.awaitMetric(t, `parked_total{provider="nats"} 1`)
	poisoned.close()

	returned := c.subscribe(returnedQueue)
	c.publish(returnedQueue.Address, "handed back")
	returned.expect("handed back")
	returned.close()

	stream := c.subscribe(resumedStream)
	c.publish(resumedStream.Address, "0", "1")
	stream.take("0")
	stream.close()

	c.declare(expiringQueue)
	c.publish(expiringQueue.Address, "stale")
	f.proxy.stop()
	packDirectory(t, dir, parkedSample)
}

func TestSampleWithParkedMessagesOpens(t *testing.T) {
	t.Parallel()
	if *writeParkedSample {
		makeParkedSample(t)
	}
	f := startOnParkedSample(t, unpackDirectory(t, parkedSample))
	c := f.client(t)

	ids := f.parkedIDs(t, poisonedQueue)
	expectEqual(t, "the number of parked messages", len(ids), 1)
	expectContains(t, f.mustRunParked(t, "show", poisonedQueue.Name, ids[0]), "reason: delivery-limit\n")
	f.mustRunParked(t, "replay", poisonedQueue.Name, "--all")
	expectEqual(t, "the header", c.subscribe(poisonedQueue).expect("poison").Headers["kept"], "yes")

	// Without the record of its return, this message would be parked.
	c.subscribe(returnedQueue).take("handed back")
	c.subscribe(resumedStream).take("1")
	// Only the stored settings can move this one, since no client declares its queue.
	c.subscribe(deadLetters(expiringQueue)).take("stale")
}
