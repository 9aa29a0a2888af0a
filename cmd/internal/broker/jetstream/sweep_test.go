package jetstream

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatIsGoneLeavesNothingBehind(t *testing.T) {
	ctx := t.Context()
	p := &Provider{Embedded: &Embedded{Dir: t.TempDir(), SyncInterval: time.Minute, Logger: slog.New(slog.DiscardHandler)}}
	t.Cleanup(func() { check(t, p.Embedded.Close()) })
	dialled, err := p.Dial(ctx, &provider.Endpoint{Unroutable: func() {}, FailUnroutable: true, Log: p.Embedded.Logger})
	check(t, err)
	defer dialled.Close()
	c := dialled.(*conn)

	sources, streams := make(map[string]*provider.Source), make(map[string]string)
	for _, name := range []string{"expired", "deleted", "alive"} {
		address := &arkepb.Address{Name: name, Subjects: []string{"key"}, AutoDelete: true}
		sources[name], err = provider.ParseSource(&arkepb.Source{Name: name, Address: address, AutoDelete: true}, 1)
		check(t, err)
		check(t, c.Declare(ctx, sources[name]))
		record, _, _, err := c.findQueue(ctx, name)
		check(t, err)
		streams[name] = record.Stream
	}
	check(t, c.js.DeleteConsumer(ctx, streams["expired"], queueConsumer))
	// A sweep leaves this much of a queue's bindings to its other addresses.
	check(t, c.erase(ctx, c.queueKey("deleted"), anyRevision))
	check(t, c.js.DeleteStream(ctx, streams["deleted"]))

	confirmation, err := c.Publish(ctx, &arkepb.Message{Address: sources["deleted"].Address})
	check(t, err)
	if err := confirmation.Wait(ctx); !errors.Is(err, provider.ErrUnroutable) {
		t.Errorf("publishing to a deleted queue: %v", err)
	}
	check(t, c.sweep(ctx, 0))

	for name, stream := range streams {
		_, missing := c.js.Stream(ctx, stream)
		address, _, err := load[addressRecord](ctx, c, c.addressKey(name))
		check(t, err)
		if gone := name != "alive"; errors.Is(missing, natsjs.ErrStreamNotFound) != gone || (address == nil) != gone {
			t.Errorf("%s: looking up the stream gives %v, and the address is %v", name, missing, address)
		}
	}
	if record, _, _, err := c.findQueue(ctx, "expired"); record != nil || err != nil {
		t.Errorf("the expired queue's record is %v, %v", record, err)
	}
}
