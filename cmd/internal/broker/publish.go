package broker

import (
	"context"
	"errors"
	"io"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// windowBytes bounds the unanswered messages of one Publish call.
const windowBytes = 16 << 20

var appendLimit = &provider.TimeLimit{Time: 5 * time.Second, Task: "confirm the stream message"}

var (
	published = &arkepb.MessageResponse{Success: true}

	errOneSubject    = status.Error(codes.InvalidArgument, "exactly one subject allowed in an Address")
	errConfirm       = status.Error(codes.Unimplemented, "Unsupported: Publish does not support publish confirmation")
	errPublishStream = status.Error(codes.Unimplemented, "Unsupported: Publish does not reach STREAM addresses; use PublishOne")
	errDeduplication = status.Error(codes.InvalidArgument, "Message deduplication is not supported by Queue types")
	errPublisherName = status.Error(codes.InvalidArgument, "PublisherName not set on message, PublisherName is required when PublishID is set")
)

type producerService struct {
	arkepb.UnimplementedProducerServer
	proxy *Proxy
}

func (s producerService) Connect(ctx context.Context, request *arkepb.ConnectionConfiguration) (*arkepb.ConnectResponse, error) {
	return s.proxy.connect(ctx, request)
}

func (producerService) Disconnect(ctx context.Context, _ *arkepb.Empty) (*arkepb.Empty, error) {
	return disconnect(ctx)
}

func (s producerService) PublishOne(ctx context.Context, message *arkepb.Message) (*arkepb.MessageResponse, error) {
	if err := s.proxy.enter(); err != nil {
		return nil, err
	}
	defer s.proxy.leave()
	session, err := sessionOf(ctx)
	if err != nil {
		return nil, err
	}
	span := s.proxy.startSpan(ctx, publishSpan, message.GetAddress().GetName(), message.GetHeaders())
	err = publishOne(ctx, session, message)
	endSpan(span, err)
	session.counters.countPublish(err)
	if err != nil {
		return nil, err
	}
	return published, nil
}

func publishOne(ctx context.Context, s *session, message *arkepb.Message) error {
	if err := s.proxy.checkMessage(message); err != nil {
		return err
	}
	if message.GetAddress().GetType() == arkepb.Address_STREAM {
		return appendToStream(ctx, s, message)
	}
	if message.GetPublishId() > 0 {
		return errDeduplication
	}
	conn, err := s.current()
	if err != nil {
		return err
	}
	confirmation, err := conn.Publish(ctx, message)
	if err != nil {
		return err
	}
	return confirmation.Wait(ctx)
}

func appendToStream(ctx context.Context, s *session, message *arkepb.Message) error {
	switch name := message.GetPublisherName(); {
	case message.GetPublishId() > 0 && name == "":
		return errPublisherName
	case len(name) > provider.MaxName:
		return status.Errorf(codes.InvalidArgument, "publisher_name is limited to %d bytes", provider.MaxName)
	case message.GetAddress().GetName() == "":
		return status.Error(codes.InvalidArgument, "a STREAM address needs a name")
	}
	conn, err := s.current()
	if err != nil {
		return err
	}
	if err := deflate(message); err != nil {
		return err
	}
	ctx, cancel := appendLimit.Apply(ctx)
	defer cancel()
	if message.GetPublishId() > 0 {
		return s.sequences.append(ctx, conn, message)
	}
	return conn.Append(ctx, message)
}

func (p *Proxy) checkMessage(message *arkepb.Message) error {
	if len(message.GetAddress().GetSubjects()) != 1 {
		return errOneSubject
	}
	if err := provider.CheckAddress(message.GetAddress()); err != nil {
		return err
	}
	if err := provider.CheckHeaders(message.GetHeaders()); err != nil {
		return err
	}
	return checkSize(message, p.config.MaxDeliveryBytes)
}

// inFlight is a message of a Publish call that has not been answered.
type inFlight struct {
	// confirmation is nil if err is set.
	confirmation provider.Confirmation
	err          error
	size         int64
	counters     *counters
	span         trace.Span
}

// A pipeline is one Publish call: one goroutine hands messages to the broker
// while the handler awaits their confirms in the same order.
type pipeline struct {
	proxy  *Proxy
	client *client
	stream arkepb.Producer_PublishServer
	window chan inFlight
	bytes  *semaphore.Weighted
	// end is why the window was closed.
	end error

	// mu guards taken, and makes a look at the drain and the count one step.
	mu sync.Mutex
	// taken counts the messages that are owed an answer, including one that is
	// still on its way to the window.
	taken int64
}

func (s producerService) Publish(stream arkepb.Producer_PublishServer) error {
	p := s.proxy
	if err := p.enter(); err != nil {
		return err
	}
	defer p.leave()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	c, err := clientOf(ctx)
	if err != nil {
		return err
	}
	if err := p.charge(c); err != nil {
		return err
	}
	session := c.session.Load()
	if session == nil {
		_ = stream.Send(&arkepb.MessageResponse{Error: fatalError(errNotConnected)}) // The status says the same.
		return errNotConnected
	}

	line := &pipeline{
		proxy: p, client: c, stream: stream,
		window: make(chan inFlight, p.config.PublishWindow),
		bytes:  semaphore.NewWeighted(windowBytes),
	}
	go func() {
		line.end = line.fill(ctx, session)
		close(line.window)
	}()
	return line.answerAll(ctx)
}

func (l *pipeline) fill(ctx context.Context, s *session) error {
	for {
		message, err := l.stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !l.take() {
			return errDraining
		}
		// The call survives a Disconnect and carries on after the next Connect.
		if latest := l.client.session.Load(); latest != nil {
			s = latest
		}
		next := inFlight{size: min(int64(message.SizeVT()), windowBytes), counters: s.counters}
		if l.bytes.Acquire(ctx, next.size) != nil {
			return provider.ContextError(ctx)
		}
		next.span = l.proxy.startSpan(ctx, publishSpan, message.GetAddress().GetName(), message.GetHeaders())
		next.confirmation, next.err = l.send(ctx, s, message)
		select {
		case l.window <- next:
		case <-ctx.Done():
			return provider.ContextError(ctx)
		}
	}
}

// take accepts one more message, unless the proxy is draining.
func (l *pipeline) take() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.proxy.isDraining() {
		return false
	}
	l.taken++
	return true
}

func (l *pipeline) send(ctx context.Context, s *session, message *arkepb.Message) (provider.Confirmation, error) {
	if err := s.proxy.checkMessage(message); err != nil {
		return nil, err
	}
	switch {
	case message.GetConfirm() && !l.proxy.config.AcceptPublishConfirm:
		return nil, errConfirm
	case message.GetAddress().GetType() == arkepb.Address_STREAM:
		return nil, errPublishStream
	}
	conn, err := s.current()
	if err != nil {
		return nil, err
	}
	return conn.Publish(ctx, message)
}

func (l *pipeline) answerAll(ctx context.Context) error {
	draining := l.proxy.draining
	// The number of answers that are owed is known once a drain has begun.
	owed := int64(math.MaxInt64)
	for answered := int64(0); answered < owed; {
		select {
		case <-draining:
			draining = nil
			l.mu.Lock()
			owed = l.taken
			l.mu.Unlock()
		case next, open := <-l.window:
			if !open {
				return l.end
			}
			if err := l.answer(ctx, next); err != nil {
				return err
			}
			answered++
		}
	}
	return errDraining
}

func (l *pipeline) answer(ctx context.Context, message inFlight) error {
	err := message.err
	if err == nil {
		err = message.confirmation.Wait(ctx)
	}
	l.bytes.Release(message.size)
	endSpan(message.span, err)
	message.counters.countPublish(err)
	if err != nil {
		return l.stream.Send(&arkepb.MessageResponse{Error: wireError(err)})
	}
	return l.stream.Send(published)
}
