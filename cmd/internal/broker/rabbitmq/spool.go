package rabbitmq

import (
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"os"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// segmentBytes is the size at which a spool starts another file.
const segmentBytes = 64 << 20

// A spool keeps on disk the deliveries that a subscription has no memory for.
// AMQP 0-9-1 limits a consumer by count alone, and a socket that is not read
// would stop the client's confirms as well. RabbitMQ still has every message
// that is here, so nothing is synced. The zero value is an empty spool.
type spool struct {
	// mu guards current and every segment.
	mu      sync.Mutex
	current *segment
}

// A segment is a temporary file that lasts until its last extent is freed.
type segment struct {
	file    *os.File
	size    int64
	extents int
	// linked is set where the system cannot delete a file that is open.
	linked bool
}

// An extent is the place of one message's text headers, followed by its body.
type extent struct {
	segment          *segment
	start, body, end int64
}

// store takes the body and the text headers out of a message.
func (s *spool) store(m *amqp.Delivery) (*extent, error) {
	text, others := make(map[string]string), make(amqp.Table)
	for name, value := range m.Headers {
		if value, ok := value.(string); ok {
			text[name] = value
			continue
		}
		others[name] = value
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == nil || s.current.size >= segmentBytes {
		file, err := os.CreateTemp("", "godwit-broker-spool-")
		if err != nil {
			return nil, err
		}
		err = os.Remove(file.Name())
		s.current = &segment{file: file, linked: err != nil}
	}
	e := &extent{segment: s.current, start: s.current.size}
	e.segment.extents++
	if err := e.write(text, m.Body); err != nil {
		s.freeLocked(e)
		return nil, err
	}
	e.segment.size = e.end
	m.Headers, m.Body = others, nil
	return e, nil
}

func (e *extent) write(headers map[string]string, body []byte) error {
	out := io.NewOffsetWriter(e.segment.file, e.start)
	encodeErr := gob.NewEncoder(out).Encode(headers)
	written, seekErr := out.Seek(0, io.SeekCurrent)
	_, writeErr := out.Write(body)
	e.body = e.start + written
	e.end = e.body + int64(len(body))
	return errors.Join(encodeErr, seekErr, writeErr)
}

// restore returns a message with what store took out of it.
func (e *extent) restore(stripped *amqp.Delivery) (*amqp.Delivery, error) {
	var text map[string]string
	if err := gob.NewDecoder(io.NewSectionReader(e.segment.file, e.start, e.body-e.start)).Decode(&text); err != nil {
		return nil, err
	}
	m := *stripped
	m.Headers, m.Body = maps.Clone(stripped.Headers), make([]byte, e.end-e.body)
	for name, value := range text {
		m.Headers[name] = value
	}
	_, err := e.segment.file.ReadAt(m.Body, e.body)
	return &m, err
}

func (s *spool) free(e *extent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freeLocked(e)
}

func (s *spool) freeLocked(e *extent) {
	e.segment.extents--
	if e.segment.extents > 0 {
		return
	}
	// Nothing in the file is needed, so neither failure matters.
	_ = e.segment.file.Close()
	if e.segment.linked {
		_ = os.Remove(e.segment.file.Name())
	}
	if s.current == e.segment {
		s.current = nil
	}
}
