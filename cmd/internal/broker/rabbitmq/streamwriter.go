package rabbitmq

import (
	"context"
	"sync"
	"time"

	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// maxWriters bounds the idle writers that a client keeps, two sockets each.
const maxWriters = 32

// writerKey has an empty publisher for messages that are not deduplicated.
type writerKey struct{ stream, publisher string }

// A writer appends to one stream under one publisher name.
type writer struct {
	// ready is closed when opening has ended, with err or with a producer.
	ready    chan struct{}
	err      error
	env      *stream.Environment
	producer *stream.Producer
	// closed is closed when the producer is.
	closed  chan struct{}
	sending gate
	// users counts running appends, the last of which releases a writer that
	// has been retired. streams.mu guards both.
	users   int
	retired bool

	mu     sync.Mutex
	lastID int64
	// waiting has several channels for an id that was sent again before its confirm.
	waiting map[int64][]chan error
}

func (c *conn) Append(ctx context.Context, m *arkepb.Message) error {
	key := writerKey{stream: m.GetAddress().GetName()}
	if m.GetPublishId() > 0 {
		key.publisher = m.GetPublisherName()
	}
	w, err := c.streams.writer(key)
	if err != nil {
		return err
	}
	err = w.append(ctx, m)
	if status.Code(err) == codes.NotFound {
		err = status.Errorf(codes.NotFound, "stream %q does not exist; subscribe to it or declare it first", key.stream)
	}

	s := c.streams
	s.mu.Lock()
	defer s.mu.Unlock()
	w.users--
	// A writer that failed may be wedged, and a new one costs little.
	if err != nil && status.Code(err) != codes.Canceled && s.writers[key] == w {
		delete(s.writers, key)
		w.retired = true
	}
	if w.users == 0 && w.retired {
		go w.release(true)
	}
	return err
}

// writer returns the writer for key, opening it in the background if need be.
func (s *streams) writer(key writerKey) (*writer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers == nil {
		return nil, provider.ErrLost
	}
	w := s.writers[key]
	if w == nil || w.isClosed() {
		for other, idle := range s.writers {
			if idle.users == 0 && (idle == w || len(s.writers) >= maxWriters) {
				delete(s.writers, other)
				go idle.release(false)
			}
		}
		if len(s.writers) >= maxWriters && s.writers[key] == nil {
			return nil, status.Errorf(codes.ResourceExhausted, "a client may append to %d streams or publisher names at once", maxWriters)
		}
		if w != nil {
			w.retired = true
		}
		w = &writer{ready: make(chan struct{}), closed: make(chan struct{}), sending: make(gate, 1), waiting: make(map[int64][]chan error)}
		s.writers[key] = w
		go w.open(s, key)
	}
	w.users++
	return w, nil
}

func (w *writer) open(s *streams, key writerKey) {
	defer close(w.ready)
	ctx, cancel := queryLimit.Apply(context.Background())
	defer cancel()
	w.err = s.open(ctx, func(env *stream.Environment) (err error) {
		options := stream.NewProducerOptions().SetProducerName(key.publisher).SetClientProvidedName(s.endpoint.Name)
		w.env = env
		w.producer, err = env.NewProducer(key.stream, options)
		if err == nil {
			go w.dispatch(w.producer.NotifyPublishConfirmation())
		}
		return err
	}, w.shut)
}

func (w *writer) dispatch(confirms stream.ChannelPublishConfirm) {
	defer close(w.closed)
	for batch := range confirms {
		w.mu.Lock()
		for _, confirm := range batch {
			var err error
			if !confirm.IsConfirmed() {
				err = status.Errorf(codes.Unavailable, "RabbitMQ did not confirm the message: %v", confirm.GetError())
			}
			for _, waiter := range w.waiting[confirm.GetPublishingId()] {
				waiter <- err
			}
			delete(w.waiting, confirm.GetPublishingId())
		}
		w.mu.Unlock()
	}
}

func (w *writer) append(ctx context.Context, m *arkepb.Message) error {
	select {
	case <-w.ready:
		if w.err != nil {
			return w.err
		}
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
	entry := amqp10.NewMessage(m.GetBody())
	// The time also tells this entry from a like one in a recreated stream.
	entry.Properties = &amqp10.MessageProperties{CreationTime: time.Now()}
	if len(m.GetHeaders()) > 0 {
		entry.ApplicationProperties = toTable(m.GetHeaders())
	}
	confirmed := make(chan error, 1)
	err := w.sending.do(ctx, func() error {
		w.mu.Lock()
		id := m.GetPublishId()
		if id <= 0 {
			w.lastID++
			id = w.lastID
		}
		w.waiting[id] = append(w.waiting[id], confirmed)
		w.mu.Unlock()
		entry.SetPublishingId(id)
		return w.producer.BatchSend([]message.StreamMessage{entry})
	}, nil)
	if err != nil {
		return err
	}
	select {
	case err := <-confirmed:
		return err
	case <-w.closed:
		return provider.ErrLost
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

func (w *writer) isClosed() bool {
	select {
	case <-w.closed:
		return true
	default:
		return false
	}
}

// release closes the writer once it has finished opening. After a failure the
// library may be about to close it too, and gets to go first: two closes at once
// panic, perhaps on a goroutine of the library's, where nothing can contain it.
func (w *writer) release(failed bool) {
	<-w.ready
	if w.err != nil {
		return
	}
	if failed {
		select {
		case <-w.closed:
		case <-time.After(time.Second):
		}
	}
	w.shut()
}

func (w *writer) shut() {
	// Either may have been closed by the broker, which is just as good.
	_ = contain(w.producer.Close)
	_ = contain(w.env.Close)
}
