package broker_test

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/cmd/internal/broker/jetstream"
	"github.com/godwit/godwit/internal/arkepb"
)

var writeSample = flag.Bool("write-sample", false, "write the sample data directory of a new format version")

// The sample's sources. Their names and settings are part of the sample.
var (
	sampleQueue = &arkepb.Source{
		Name: "orders", PrefetchCount: 10, Options: map[string]string{"DeadLetterAddress": "dead"},
		Address: &arkepb.Address{Name: "shop", Subjects: []string{"order.*"}, ParentAddress: topic("all")},
	}
	sampleFilter = &arkepb.Source{
		Name: "red", Type: arkepb.Source_TEMPORARY, Address: &arkepb.Address{Name: "colours", Type: arkepb.Address_FILTER},
		Filters: []*arkepb.Filter{{Matches: []*arkepb.Match{{Name: "colour", Value: "red"}}}},
	}
	sampleStream = streamSource("log", "continue")
)

func makeSample(t *testing.T, archive string) {
	dir := t.TempDir()
	p := startProxy(t, "--data-dir="+dir)
	c := dial(t, p.address).connect(embeddedConfig(t))
	queue, stream := c.subscribe(sampleQueue), c.subscribe(sampleStream)
	c.subscribe(sampleFilter).close()
	c.publish(topic("shop", "order.old"), "acknowledged")
	queue.take("acknowledged")
	queue.close()
	c.publishMessage(&arkepb.Message{Address: topic("shop", "order.new"), Body: []byte("waiting"), Headers: map[string]string{"kept": "yes"}})
	c.publishMessage(&arkepb.Message{Address: sampleStream.Address, Body: []byte("0"), PublisherName: "till", PublishId: 7})
	c.publish(sampleStream.Address, "1")
	stream.take("0")
	stream.close()
	p.stop()
	packDirectory(t, dir, archive)
}

// An archive keeps empty directories, and its bytes safe from line-ending conversion.
func packDirectory(t *testing.T, dir, archive string) {
	for _, name := range []string{"LOCK", "RESERVE", "STOPPED"} {
		check(t, os.RemoveAll(filepath.Join(dir, name)))
	}
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	check(t, w.AddFS(os.DirFS(dir)))
	check(t, w.Close())
	check(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

func unpackDirectory(t *testing.T, path string) (dir string) {
	archive, err := zip.OpenReader(path)
	check(t, err)
	defer archive.Close()
	dir = t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return dir
}

func TestSampleDataDirectoryOpens(t *testing.T) {
	t.Parallel()
	sample := filepath.Join("testdata", "data-v"+jetstream.FormatVersion+".zip")
	if *writeSample {
		makeSample(t, sample)
	}
	dir := unpackDirectory(t, sample)
	c := dial(t, startProxy(t, "--data-dir="+dir).address).connect(embeddedConfig(t))

	// Publishing comes first, so that only stored bindings can route.
	c.publish(topic("all", "order.routed"), "through the parent")
	for _, colour := range []string{"blue", "red"} {
		c.publishMessage(&arkepb.Message{Address: topic("colours", ""), Body: []byte(colour), Headers: map[string]string{"colour": colour}})
	}
	c.publishMessage(&arkepb.Message{Address: sampleStream.Address, Body: []byte("duplicate"), PublisherName: "till", PublishId: 7})
	c.publish(sampleStream.Address, "2")

	queue := c.subscribe(sampleQueue)
	waiting := queue.expect("waiting")
	expectEqual(t, "the header", waiting.Headers["kept"], "yes")
	queue.take("through the parent")
	queue.nack(waiting, 0)
	c.subscribe(deadLetters(sampleQueue)).take("waiting")
	c.subscribe(sampleFilter).take("red")
	c.subscribe(sampleStream).take("1", "2")
}

func TestDataDirectoryIsGuarded(t *testing.T) {
	t.Parallel()
	refused := func(dir, fragment string) {
		t.Helper()
		c := dial(t, startProxy(t, "--data-dir="+dir).address)
		_, err := c.producer.Connect(c.ctx, embeddedConfig(t))
		expectStatus(t, err, codes.FailedPrecondition, fragment)
	}
	refused("", "no embedded broker")

	busy := t.TempDir()
	dial(t, startProxy(t, "--data-dir="+busy, "--sync-interval=0").address).connect(embeddedConfig(t)).newStream("synced")
	refused(busy, "in use by another proxy")

	future := t.TempDir()
	check(t, os.WriteFile(filepath.Join(future, "FORMAT"), []byte("2\n"), 0o600))
	refused(future, `holds data in format "2"`)
}

func TestNATSRefusesWhatItCannotExpress(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address).connect(embeddedConfig(t))
	expectStatus(t, c.open(queue(map[string]string{"MessageTTL": "0"})).end(), codes.Unimplemented, "MessageTTL of 0")
}

// JetStream redelivers what it hears nothing of for 10 s, wherever that waits.
func TestSlowClientGetsNoDuplicates(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address, grpc.WithStaticStreamWindowSize(1<<16)).connect(embeddedConfig(t))
	source := queue(nil)
	source.PrefetchCount = 100
	c.declare(source)
	const count = 60
	body := make([]byte, 128<<10)
	for body[0] = 0; body[0] < count; body[0]++ {
		c.publishMessage(&arkepb.Message{Address: source.Address, Body: body})
	}
	consume, err := c.consumer.Consume(c.ctx)
	check(t, err)
	check(t, consume.Send(sourceRequest(source)))
	time.Sleep(11 * time.Second)
	for want := range byte(count + 1) {
		if want == count {
			c.publishMessage(&arkepb.Message{Address: source.Address, Body: body})
		}
		response, err := consume.Recv()
		check(t, err)
		expectEqual(t, "the message's number", response.GetMsg().GetBody()[0], want)
	}
}

// A retry is exempt from JetStream's own expiry, so the proxy must apply it.
func TestNATSRetryStillExpires(t *testing.T) {
	t.Parallel()
	c, source := dial(t, startProxy(t).address).connect(embeddedConfig(t)), queue(map[string]string{"MessageTTL": "2000"})
	source.PrefetchCount = 1
	s := c.subscribe(source)
	c.publish(source.Address, "stale")
	s.nack(s.expect("stale"), 1)
	s.close()
	time.Sleep(3100 * time.Millisecond)
	s = c.subscribe(source)
	c.publish(source.Address, "fresh")
	s.take("fresh")
	eventually(t, "an empty queue", func() bool { return c.stats(source).MessageCount == 0 })
}

func TestReplicasShareABroker(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		publisher, consumer := dial(t, startProxy(t).address).connect(config), dial(t, startProxy(t).address).connect(config)
		address := topic(unique(), "key")
		// Every new binding must count at once, whatever the publisher has cached.
		for range 3 {
			publisher.publish(address, "before")
			s := consumer.subscribe(temporary(address))
			publisher.publish(address, "after")
			s.take("after")
		}
	})
}

func TestTenantsAreSeparate(t *testing.T) {
	t.Parallel()
	p, source := startProxy(t), queue(nil)
	first := dial(t, p.address).connect(&arkepb.ConnectionConfiguration{Provider: "nats", Tenant: "first"})
	second := dial(t, p.address).connect(&arkepb.ConnectionConfiguration{Provider: "nats", Tenant: "second"})
	first.declare(source)
	s := second.subscribe(source)
	first.publish(source.Address, "first's")
	second.publish(source.Address, "second's")
	s.take("second's")
	first.subscribe(source).take("first's")
}
