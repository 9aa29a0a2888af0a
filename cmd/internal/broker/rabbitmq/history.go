package rabbitmq

import (
	"hash/maphash"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// generationSize is how many of its latest entries a memory is sure to hold. It
// holds at most twice as many.
const generationSize = 1 << 16

// A memory is a map that forgets its oldest entries. Its zero value is empty.
type memory[V any] struct {
	mu           sync.Mutex
	newer, older map[uint64]V
}

func (m *memory[V]) get(key uint64) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.newer[key]
	if !ok {
		value, ok = m.older[key]
	}
	return value, ok
}

func (m *memory[V]) set(key uint64, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer == nil || len(m.newer) >= generationSize {
		m.older, m.newer = m.newer, make(map[uint64]V)
	}
	m.newer[key] = value
}

// A history is what this process saw of a message's returns to its queue.
// RabbitMQ 4.2 has one count for both kinds, and no way to mark a message.
type history struct{ released, failed int64 }

var hashSeed = maphash.MakeSeed()

// fingerprint recognises a message when it is delivered again. Messages that
// are alike in every way share a fingerprint, and so share their history.
func fingerprint(queue uint64, m *amqp.Delivery) uint64 {
	type entry struct{ name, value string }
	var headers uint64
	for name, value := range m.Headers {
		if !slices.Contains(acquiredHeaders[:], name) {
			// A sum does not depend on the order of the map.
			headers += maphash.Comparable(hashSeed, entry{name, stringify(value)})
		}
	}
	type identity struct {
		queue, headers, body uint64
		time                 int64
		key, id, correlation string
	}
	body := maphash.Bytes(hashSeed, m.Body)
	return maphash.Comparable(hashSeed, identity{queue, headers, body, m.Timestamp.Unix(), m.RoutingKey, m.MessageId, m.CorrelationId})
}

// identify tells a name apart from the same name at another broker or tenant.
func (c *conn) identify(name string) uint64 {
	return maphash.Comparable(hashSeed, [...]string{c.endpoint.HostPort(c.endpoint.Port), c.endpoint.Tenant, name})
}
