package broker

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// readyHeader is in the response metadata once deliveries can flow.
	readyHeader = "arke-subscription"
	// setupTimeout bounds declaring and subscribing on a broker that is up.
	setupTimeout = time.Minute
)

var (
	errSecondSource = status.Error(codes.FailedPrecondition, "Only one source message allowed per subscribe")
	// errHalfClosed is the cause with which a feed ends when its client is done.
	errHalfClosed = errors.New("the client half-closed the call")
)

type consumerService struct {
	arkepb.UnimplementedConsumerServer
	proxy *Proxy
}

func (s consumerService) Connect(ctx context.Context, request *arkepb.ConnectionConfiguration) (*arkepb.ConnectResponse, error) {
	return s.proxy.connect(ctx, request)
}

func (consumerService) Disconnect(ctx context.Context, _ *arkepb.Empty) (*arkepb.Empty, error) {
	return disconnect(ctx)
}

// A feed brings one source's messages to a call.
type feed interface {
	// run delivers until the context ends or the source fails, and then
	// returns what is unsettled to the broker. A context whose cause is
	// context.Canceled means that the client abandoned the call.
	run(context.Context) error
}

// A consumeCall has three goroutines: the handler, which alone sends; one that
// receives and settles acks; and the feed.
type consumeCall struct {
	proxy   *Proxy
	session *session
	stream  arkepb.Consumer_ConsumeServer
	source  *provider.Source

	deliveries chan *arkepb.Message
	// replies has room for an answer to every delivery, so that a client which
	// acks from its read loop cannot deadlock with our sends.
	replies chan *arkepb.ConsumeResponse
	// owed counts deliveries whose settlement has not finished.
	owed atomic.Int64
	// paid is signalled when owed falls to zero.
	paid chan struct{}
}

func (s consumerService) Consume(stream arkepb.Consumer_ConsumeServer) error {
	c, err := clientOf(stream.Context())
	if err != nil {
		return err
	}
	if err := s.proxy.charge(c); err != nil {
		return err
	}
	call := &consumeCall{proxy: s.proxy, session: c.session.Load(), stream: stream}
	if call.session == nil {
		_ = stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Error{Error: fatalError(errNotConnected)}}) // The status says the same.
		return errNotConnected
	}
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if latest := c.session.Load(); latest != nil {
			call.session = latest
		}
		if src := request.GetSrc(); src != nil {
			return call.subscribe(src)
		}
		call.session.settle(request.GetAck(), func(response *arkepb.ConsumeResponse) { err = stream.Send(response) })
		if err != nil {
			return err
		}
	}
}

func (c *consumeCall) subscribe(src *arkepb.Source) (err error) {
	if err := c.proxy.enter(); err != nil {
		return err
	}
	defer c.proxy.leave()
	if err := provider.CheckOptions(src); err != nil {
		_ = c.stream.Send(errorMessage(wireError(err))) // The status says the same.
		return err
	}
	c.source, err = provider.ParseSource(src, c.proxy.config.MaxPrefetch)
	if src.GetDeclareOnly() {
		if err == nil {
			// Not the call's context: such clients often leave at once.
			err = c.setUp(c.session.ctx, func(ctx context.Context, conn provider.BrokerConn) error { return conn.Declare(ctx, c.source) })
		}
		response := &arkepb.DeclareOnlyResponse{Success: err == nil, Error: wireError(err)}
		return c.stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_DeclareOnlyResponse{DeclareOnlyResponse: response}})
	}
	if err != nil {
		return err
	}

	c.source.HeldBytes = c.proxy.config.MaxHeldBytes
	c.source.MaxAcquired = c.proxy.config.MaxAcquired
	open := c.openQueue
	if c.source.Kind == provider.Stream {
		open = c.openStream
	}
	var source feed
	err = c.setUp(c.stream.Context(), func(ctx context.Context, conn provider.BrokerConn) (err error) {
		if err = conn.Declare(ctx, c.source); err == nil {
			source, err = open(ctx, conn)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.serve(source)
}

// setUp runs a setup step, waiting a while for a broker that is away.
func (c *consumeCall) setUp(ctx context.Context, step func(context.Context, provider.BrokerConn) error) error {
	span := c.proxy.startSpan(c.stream.Context(), subscribeSpan, c.source.Name, nil)
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	patience, giveUp := context.WithTimeout(ctx, brokerWait)
	defer giveUp()
	err := c.session.persist(patience, func(conn provider.BrokerConn) error { return step(ctx, conn) })
	endSpan(span, err)
	return err
}

func (c *consumeCall) serve(source feed) error {
	c.session.counters.subscriptions.Inc()
	defer c.session.counters.subscriptions.Dec()
	c.deliveries = make(chan *arkepb.Message, min(c.source.Prefetch, 16))
	c.replies = make(chan *arkepb.ConsumeResponse, c.source.Prefetch+16)
	c.paid = make(chan struct{}, 1)

	feedCtx, stopFeed := context.WithCancelCause(c.session.ctx)
	failed, stopped := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		c.runFeed(feedCtx, source, failed)
	}()

	err := c.converse(failed)
	if err == nil {
		stopFeed(errHalfClosed)
	} else {
		stopFeed(context.Canceled)
	}
	// Waiting lets a client that sees the call end take the source over.
	select {
	case <-stopped:
	case <-time.After(handBackWait):
	}
	return err
}

// runFeed reports on failed why the feed ended, if that must end the call too.
func (c *consumeCall) runFeed(ctx context.Context, source feed, failed chan<- error) {
	c.session.feeding.RLock()
	defer c.session.feeding.RUnlock()
	defer c.session.forget(c)
	err := source.run(ctx)
	// Any other cause is the end of the call or a Disconnect, which leaves it open.
	switch cause := context.Cause(ctx); {
	case cause == nil:
		c.session.log.Warn("a subscription failed", "source", c.source.Name, "error", err)
		failed <- err
	case errors.Is(cause, errReplaced):
		failed <- cause
	}
}

// converse returns nil when the client has half-closed and has all its replies.
func (c *consumeCall) converse(failed <-chan error) error {
	if err := c.stream.SendHeader(metadata.Pairs(readyHeader, "ready")); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.stream.Context())
	defer cancel()
	received := make(chan error, 1)
	go func() { received <- c.receive(ctx) }()
	return c.send(received, failed)
}

func (c *consumeCall) send(received, failed <-chan error) error {
	deliveries, draining := c.deliveries, c.proxy.draining
	// These two are nil until a drain begins.
	var paid, disconnected <-chan struct{}
	for {
		// This is read before the flush, because a reply is queued before its
		// delivery is written off.
		drained := draining == nil && (c.owed.Load() <= 0 || c.session.ctx.Err() != nil)
		// Replies go first, which is what keeps their number within the prefetch.
		if err := c.flushReplies(); err != nil {
			return err
		}
		if drained {
			return errDraining
		}
		var err error
		select {
		case response := <-c.replies:
			err = c.stream.Send(response)
		case message := <-deliveries:
			err = c.sendDelivery(message)
		case err := <-received:
			if err == nil {
				// A client that has half-closed need not stay for its replies.
				_ = c.flushReplies()
			}
			return err
		case err = <-failed:
			return err
		case <-draining:
			deliveries, draining = nil, nil
			paid, disconnected = c.paid, c.session.ctx.Done()
		case <-paid:
		case <-disconnected:
		}
		if err != nil {
			return err
		}
	}
}

func (c *consumeCall) sendDelivery(message *arkepb.Message) error {
	if c.session.ctx.Err() != nil {
		return nil // Disconnect gave it back to the broker.
	}
	// A notice of a skipped entry is not settled.
	if message.GetError() == nil {
		c.owed.Add(1)
		c.session.counters.delivered.Inc()
	}
	return c.stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Msg{Msg: message}})
}

// writeOff records that a delivery has been settled and its reply queued.
func (c *consumeCall) writeOff() {
	owed := c.owed.Add(-1)
	if owed <= 0 {
		wake(c.paid)
	}
}

func (c *consumeCall) flushReplies() error {
	for len(c.replies) > 0 {
		if err := c.stream.Send(<-c.replies); err != nil {
			return err
		}
	}
	return nil
}

// receive settles acks until the client half-closes, and returns once every
// one of them has its reply queued.
func (c *consumeCall) receive(ctx context.Context) error {
	reply := func(response *arkepb.ConsumeResponse) {
		select {
		case c.replies <- response:
		case <-ctx.Done():
		}
	}
	var nacks sync.WaitGroup
	defer nacks.Wait()
	slots := make(chan struct{}, c.source.Prefetch)
	for {
		request, err := c.stream.Recv()
		switch ack := request.GetAck(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case request.GetSrc() != nil:
			reply(errorMessage(wireError(errSecondSource)))
		case ack.GetNack():
			// A nack may wait for a confirm, which must not hold up other acks.
			slots <- struct{}{}
			nacks.Go(func() {
				c.session.settle(ack, reply)
				<-slots
			})
		default:
			c.session.settle(ack, reply)
		}
	}
}

// deliver queues a message for the client; settle runs when the client answers.
func (c *consumeCall) deliver(ctx context.Context, headers map[string]string, body []byte, settle settleFunc) error {
	return c.enqueue(ctx, &arkepb.Message{Uuid: c.session.remember(c, settle), Headers: headers, Body: body, Address: c.source.Address})
}

func (c *consumeCall) enqueue(ctx context.Context, message *arkepb.Message) error {
	select {
	case c.deliveries <- message:
		return nil
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

// errorMessage is an error in the place where Arke's clients look for these.
func errorMessage(err *arkepb.Error) *arkepb.ConsumeResponse {
	return &arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Msg{Msg: &arkepb.Message{Error: err}}}
}
