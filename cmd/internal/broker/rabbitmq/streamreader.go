package rabbitmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// readAhead is how many chunks the broker may send before they are needed.
	readAhead    = 4
	receivedTime = "x-opt-rabbitmq-received-time"
)

// brokerAnnotations are RabbitMQ's own, and were never a publisher's headers.
var brokerAnnotations = []string{"x-exchange", "x-routing-key", "x-cc", "x-opt-deaths", receivedTime}

type reader struct {
	conn     *conn
	source   *provider.Source
	env      *stream.Environment
	consumer *stream.Consumer
	closed   stream.ChannelClose
	storing  gate
	// from is the first offset to pass on.
	from int64
	// landmark is the newest entry that this call has seen.
	landmark landmark

	// entries is unbuffered: the library grants credit as its handler returns.
	entries chan sighting
	// done is closed by stop, after which nothing more is delivered.
	done chan struct{}
	stop func()
}

// A sighting is an entry on its way to Next.
type sighting struct {
	entry    provider.Entry
	landmark landmark
}

func (c *conn) Read(ctx context.Context, source *provider.Source, from int64) (provider.Reader, error) {
	r := &reader{conn: c, source: source, storing: make(gate, 1), entries: make(chan sighting), done: make(chan struct{})}
	r.landmark = parseLandmark(source.Incarnation)
	r.stop = sync.OnceFunc(func() { close(r.done) })
	options := stream.NewConsumerOptions().SetConsumerName(source.Reader).SetClientProvidedName(c.endpoint.Name).SetInitialCredits(readAhead)
	if source.SingleActive {
		options.SetSingleActiveConsumer(stream.NewSingleActiveConsumer(r.takeTurn))
	} else {
		r.from = from
	}
	err := c.streams.open(ctx, func(env *stream.Environment) (err error) {
		r.env = env
		if err := r.checkIncarnation(env); err != nil {
			return err
		}
		start, err := reachable(env, source.Name, r.from)
		if err != nil {
			return err
		}
		options.SetOffset(stream.OffsetSpecification{}.Offset(start))
		r.consumer, err = env.NewConsumer(source.Name, r.handle, options)
		if err != nil {
			return err
		}
		r.closed = r.consumer.NotifyClose()
		// A close before NotifyClose would never be reported.
		err = r.roundTrip()
		if err != nil {
			r.stop()
		}
		return err
	}, r.abandon)
	if err != nil {
		if source.Incarnation != "" && status.Code(err) == codes.NotFound {
			return nil, provider.StreamRecreated(source.Name)
		}
		return nil, err
	}
	source.Incarnation = r.landmark.String()
	return r, nil
}

// reachable lowers an offset to the start of the newest chunk. The library
// grants no credit for a chunk that it skips whole, so it would stall short of
// an offset that the stream has yet to reach.
func reachable(env *stream.Environment, name string, offset int64) (int64, error) {
	if offset == 0 {
		return 0, nil
	}
	stats, err := env.StreamStats(name)
	if err != nil {
		return 0, err
	}
	newest, _ := stats.CommittedChunkId() // An empty stream has -1.
	return min(offset, max(newest, 0)), nil
}

// roundTrip returns once the broker has handled everything sent before it.
func (r *reader) roundTrip() error {
	if _, err := r.consumer.QueryOffset(); !errors.Is(err, stream.OffsetNotFoundError) {
		return err
	}
	return nil
}

// takeTurn tells the broker where a single active reader starts. It runs on the
// goroutine that reads the consumer's socket, so it asks over another.
func (r *reader) takeTurn(_ string, active bool) stream.OffsetSpecification {
	if !active {
		return stream.OffsetSpecification{}.Next()
	}
	stored, err := r.conn.StoredOffset(context.Background(), r.source)
	if err != nil {
		r.stop()
	}
	return stream.OffsetSpecification{}.Offset(stored + 1)
}

func (r *reader) handle(c stream.ConsumerContext, message *amqp10.Message) {
	offset := c.Consumer.GetOffset()
	if offset < r.from {
		return
	}
	seen := sighting{entry: entryOf(offset, message), landmark: landmarkOf(offset, message)}
	select {
	case <-r.done:
		// This is checked first, so that no entry gets through after one was dropped.
	default:
		select {
		case r.entries <- seen:
		case <-r.done:
		}
	}
}

func entryOf(offset int64, message *amqp10.Message) provider.Entry {
	entry := provider.Entry{Headers: streamHeaders(message), Body: message.GetData(), Offset: offset}
	switch {
	case len(message.Data) > 1:
		entry.Body = bytes.Join(message.Data, nil)
	case message.Value != nil:
		entry.Body = []byte(stringify(message.Value))
	}
	if received, ok := message.Annotations[receivedTime]; ok {
		if at, ok := received.(time.Time); ok {
			received = at.UnixMilli()
		}
		entry.Headers[provider.TimestampHeader] = fmt.Sprint(received)
	} else if received, ok := entry.Headers[receivedTime]; ok {
		entry.Headers[provider.TimestampHeader] = received
	}
	return entry
}

// streamHeaders also looks among the annotations, which is where RabbitMQ puts
// the x- headers of a message that came through an exchange.
func streamHeaders(message *amqp10.Message) map[string]string {
	headers := render(message.ApplicationProperties)
	for key, value := range message.Annotations {
		name := validText(stringify(key))
		_, taken := headers[name]
		added := slices.Contains(brokerAnnotations, name) || strings.HasPrefix(name, "x-basic-") || strings.HasPrefix(name, ownHeaderPrefix)
		if strings.HasPrefix(name, "x-") && !added && !taken {
			headers[name] = validText(stringify(value))
		}
	}
	return headers
}

func (r *reader) Next(ctx context.Context) (provider.Entry, error) {
	select {
	case seen := <-r.entries:
		if seen.landmark.offset > r.landmark.offset {
			r.landmark = seen.landmark
		}
		return seen.entry, nil
	case <-ctx.Done():
		return provider.Entry{}, provider.ContextError(ctx)
	case <-r.closed:
	case <-r.done:
	case <-r.conn.Lost():
	}
	r.stop()
	return provider.Entry{}, provider.ErrLost
}

func (r *reader) Store(ctx context.Context, offset int64) error {
	return r.storing.do(ctx, func() error { return r.consumer.StoreCustomOffset(offset) }, nil)
}

func (r *reader) Close() {
	r.source.Incarnation = r.landmark.String()
	r.abandon()
}

// abandon leaves the source alone, since another reader may have it by now.
func (r *reader) abandon() {
	healthy := true
	select {
	case <-r.done:
		healthy = false
	default:
	}
	r.stop()
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		// Each step fails only if the connection is already gone.
		if healthy {
			// Stores are not answered, and the next reader must find them.
			_ = contain(r.roundTrip)
		}
		_ = contain(r.consumer.Close)
		_ = contain(r.env.Close)
	}()
	select {
	case <-finished:
	case <-time.After(closeTimeout):
	}
}
