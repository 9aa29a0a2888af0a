package rabbitmq

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// queryTimeout bounds one question about offsets.
const queryTimeout = 10 * time.Second

var queryLimit = &provider.TimeLimit{Time: queryTimeout, Task: "answer on its stream port"}

// streams is a connection's use of the stream protocol.
//
// Every writer and reader has an Environment of its own. A shared one changes
// maps without a lock as its members come and go, and closing it under a
// pending request panics.
type streams struct {
	endpoint *provider.Endpoint
	port     int
	opening  gate
	// speaksTLS is set once the port has passed checkTLS.
	speaksTLS atomic.Bool

	// querying admits one caller with a question about offsets. asking also
	// counts the questions whose callers have given up.
	querying, asking gate

	mu sync.Mutex
	// locator answers those questions. It is nil while one has it.
	locator *stream.Environment
	writers map[writerKey]*writer // nil once closed
}

func newStreams(e *provider.Endpoint, port int) *streams {
	installLibraryLog()
	return &streams{
		endpoint: e, port: port,
		opening: make(gate, maxRequests), querying: make(gate, 1), asking: make(gate, maxRequests),
		writers: make(map[writerKey]*writer),
	}
}

func (s *streams) dial() (*stream.Environment, error) {
	if err := s.checkTLS(); err != nil {
		return nil, err
	}
	// The library pastes these into a URL unescaped, parses that, and then
	// unescapes the virtual host a second time.
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	e := s.endpoint
	broker := &stream.Broker{
		Host: e.Host, Port: strconv.Itoa(s.port),
		User: escape(e.Username), Password: escape(e.Password), Vhost: escape(escape(e.Tenant)),
	}
	if strings.Contains(e.Host, ":") {
		broker.Host = "[" + e.Host + "]"
	}
	// Zero leaves the socket buffers to the kernel; the library's are 8 KiB.
	options := stream.NewEnvironmentOptions().SetRequestedHeartbeat(heartbeat).SetReadBuffer(0).SetWriteBuffer(0)
	options.ConnectionParameters = []*stream.Broker{broker}
	if e.TLS != nil {
		options.IsTLS(true).SetTLSConfig(e.TLS)
	}
	env, err := stream.NewEnvironment(options)
	if err != nil {
		return nil, s.explainDial(withoutURL(err))
	}
	return env, nil
}

// withoutURL drops the URL from a parse error, since the password is in it.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

// open gives attach a new Environment, and closes it if attach fails.
func (s *streams) open(ctx context.Context, attach func(*stream.Environment) error, undo func()) error {
	return s.opening.do(ctx, func() error {
		env, err := s.dial()
		if err != nil {
			return err
		}
		err = contain(func() error { return attach(env) })
		if err != nil {
			_ = env.Close() // It always returns nil.
		}
		return withoutURL(err)
	}, undo)
}

// query lends the locator to ask. The library waits for ever if a socket closes
// at the wrong point of a handshake, so a question that is given up keeps its
// locator, and the next one dials another.
func (s *streams) query(ctx context.Context, ask func(*stream.Environment) error) error {
	ctx, cancel := queryLimit.Apply(ctx)
	defer cancel()
	if err := s.querying.enter(ctx); err != nil {
		return err
	}
	defer s.querying.leave()
	return s.asking.do(ctx, func() error {
		env, err := s.takeLocator()
		if err != nil {
			return err
		}
		err = contain(func() error { return ask(env) })
		// After a failed handshake the library takes its socket for a good one.
		sound := err == nil || errors.Is(err, stream.StreamDoesNotExist)
		if !sound || !s.keepLocator(env) {
			_ = contain(env.Close) // It fails only if the connection is already gone.
		}
		return withoutURL(err)
	}, nil)
}

func (s *streams) takeLocator() (*stream.Environment, error) {
	s.mu.Lock()
	env, closed := s.locator, s.writers == nil
	s.locator = nil
	s.mu.Unlock()
	switch {
	case closed:
		return nil, provider.ErrLost
	case env == nil:
		return s.dial()
	}
	return env, nil
}

// keepLocator reports false if env is not needed any more.
func (s *streams) keepLocator(env *stream.Environment) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writers == nil || s.locator != nil {
		return false
	}
	s.locator = env
	return true
}

// close releases everything in the background. Every append that was answered
// has been confirmed, so nothing depends on it.
func (s *streams) close(brokerLost bool) {
	s.mu.Lock()
	writers, locator := s.writers, s.locator
	s.writers, s.locator = nil, nil
	s.mu.Unlock()
	for _, w := range writers {
		go w.release(brokerLost)
	}
	if locator != nil {
		go func() { _ = contain(locator.Close) }()
	}
}

func (c *conn) StoredOffset(ctx context.Context, source *provider.Source) (int64, error) {
	var offset int64
	err := c.streams.query(ctx, func(env *stream.Environment) (err error) {
		offset, err = env.QueryOffset(source.Reader, source.Name)
		if errors.Is(err, stream.OffsetNotFoundError) {
			offset, err = provider.NoOffset, nil
		}
		return err
	})
	if err != nil {
		return provider.NoOffset, err
	}
	return offset, nil
}

// Tail reads the newest chunk, because the protocol's statistics give only the
// offset at which a chunk starts.
func (c *conn) Tail(ctx context.Context, source *provider.Source) (first, last int64, err error) {
	chunk := [2]int64{provider.NoOffset, provider.NoOffset}
	err = c.streams.query(ctx, func(env *stream.Environment) error {
		stats, err := env.StreamStats(source.Name)
		if err != nil {
			return err
		}
		if _, empty := stats.CommittedChunkId(); empty != nil {
			return nil // This is how the library says "no chunk".
		}
		chunk, err = readLastChunk(env, source.Name)
		return err
	})
	if err != nil {
		return provider.NoOffset, provider.NoOffset, err
	}
	return chunk[0], chunk[1], nil
}

func readLastChunk(env *stream.Environment, name string) (chunk [2]int64, err error) {
	type glimpse struct {
		offset  int64
		entries uint16
	}
	seen, done := make(chan glimpse), make(chan struct{})
	options := stream.NewConsumerOptions().SetOffset(stream.OffsetSpecification{}.Last()).
		SetCreditStrategy(stream.ManualCreditStrategy).SetInitialCredits(1)
	consumer, err := env.NewConsumer(name, func(c stream.ConsumerContext, _ *amqp10.Message) {
		select {
		case seen <- glimpse{c.Consumer.GetOffset(), c.GetEntriesCount()}:
		case <-done:
		}
	}, options)
	if err != nil {
		return chunk, err
	}
	defer func() { _ = consumer.Close() }()
	defer close(done)

	// An entry is usually one message, but may be a batch of them, so only a
	// pause shows that the chunk is over.
	const pause = 5 * time.Millisecond
	wait := queryTimeout / 2
	for count := 0; ; count++ {
		select {
		case s := <-seen:
			if count == 0 {
				chunk[0] = s.offset
			}
			chunk[1] = s.offset
			if count+1 >= int(s.entries) {
				wait = pause
			}
		case <-time.After(wait):
			if count == 0 {
				return chunk, status.Errorf(codes.Unavailable, "RabbitMQ did not send the newest chunk of stream %q", name)
			}
			return chunk, nil
		}
	}
}
