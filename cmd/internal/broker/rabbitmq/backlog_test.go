package rabbitmq

import (
	"bytes"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestBacklogKeepsToItsBudget(t *testing.T) {
	const budget, size, count = 4 << 10, 1 << 10, 100
	b := newBacklog(budget)
	for i := range count {
		h := &held{message: &amqp.Delivery{Body: bytes.Repeat([]byte{byte(i)}, size), Headers: amqp.Table{"n": int64(i)}}}
		if err := b.add(h); err != nil {
			t.Fatal(err)
		}
		b.queueForClient(h)
	}
	for i := range count {
		h, err := b.deliver()
		if err != nil || h == nil {
			t.Fatalf("delivery %d is %v, %v", i, h, err)
		}
		if !bytes.Equal(h.message.Body, bytes.Repeat([]byte{byte(i)}, size)) || h.message.Headers["n"] != int64(i) {
			t.Fatalf("delivery %d is not as it arrived", i)
		}
		inMemory := 0
		for other := range b.all {
			inMemory += len(other.message.Body)
		}
		if inMemory > budget {
			t.Fatalf("%d bytes are in memory", inMemory)
		}
		b.claimDelivered(h)
		b.drop(h)
	}
	if b.resident != 0 || b.spool.current != nil {
		t.Errorf("an empty backlog counts %d bytes and has the file %v", b.resident, b.spool.current)
	}
}
