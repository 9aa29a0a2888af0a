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

var errSecondSource = status.Error(codes.FailedPrecondition, "Only one source message allowed per subscribe")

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
	// returns what is unsettled to the broker.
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
		if err := stream.Send(call.session.settle(request.GetAck())); err != nil {
			return err
		}
	}
}

func (c *consumeCall) subscribe(src *arkepb.Source) (err error) {
	c.proxy.busy.Add(1)
	defer c.proxy.busy.Add(-1)
	if err := provider.CheckOptions(src); err != nil {
		_ = c.stream.Send(errorMessage(wireError(err))) // The status says the same.
		return err
	}
	c.source, err = provider.ParseSource(src, c.proxy.config.MaxPrefetch)
	if src.GetDeclareOnly() {
		if err == nil {
			// Not the call's context: such clients often leave at once.
			err = c.setUp(c.session.ctx, func(ctx context.Context, conn provider.Conn) error { return conn.Declare(ctx, c.source) })
		}
		response := &arkepb.DeclareOnlyResponse{Success: err == nil, Error: wireError(err)}
		return c.stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_DeclareOnlyResponse{DeclareOnlyResponse: response}})
	}
	if err != nil {
		return err
	}

	open := c.openQueue
	if c.source.Kind == provider.Stream {
		open = c.openStream
	}
	var source feed
	err = c.setUp(c.stream.Context(), func(ctx context.Context, conn provider.Conn) (err error) {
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
func (c *consumeCall) setUp(ctx context.Context, step func(context.Context, provider.Conn) error) error {
	span := c.proxy.startSpan(c.stream.Context(), subscribeSpan, c.source.Name, nil)
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	patience, giveUp := context.WithTimeout(ctx, brokerWait)
	defer giveUp()
	err := c.session.persist(patience, func(conn provider.Conn) error { return step(ctx, conn) })
	endSpan(span, err)
	return err
}

func (c *consumeCall) serve(source feed) error {
	c.session.counters.subscriptions.Inc()
	defer c.session.counters.subscriptions.Dec()
	c.deliveries = make(chan *arkepb.Message, min(c.source.Prefetch, 16))
	c.replies = make(chan *arkepb.ConsumeResponse, c.source.Prefetch+16)

	feedCtx, stopFeed := context.WithCancel(c.session.ctx)
	failed, stopped := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		c.session.feeding.RLock()
		defer c.session.feeding.RUnlock()
		// A Disconnect ends the feed but leaves the call open.
		if err := source.run(feedCtx); feedCtx.Err() == nil {
			failed <- err
		}
		c.session.forget(c)
	}()
	defer func() {
		// Waiting lets a client that sees the call end take the source over.
		stopFeed()
		select {
		case <-stopped:
		case <-time.After(handBackWait):
		}
	}()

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
	var poll <-chan time.Time
	for {
		// Replies go first, which is what keeps their number within the prefetch.
		if err := c.flushReplies(); err != nil {
			return err
		}
		var response *arkepb.ConsumeResponse
		select {
		case response = <-c.replies:
		case message := <-deliveries:
			if c.session.ctx.Err() != nil {
				continue // Disconnect gave it back to the broker.
			}
			c.owed.Add(1)
			c.session.counters.delivered.Inc()
			response = &arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Msg{Msg: message}}
		case err := <-received:
			if err == nil {
				err = c.flushReplies()
			}
			return err
		case err := <-failed:
			return err
		case <-draining:
			deliveries, draining, poll = nil, nil, time.Tick(10*time.Millisecond)
			continue
		case <-poll:
			if c.owed.Load() > 0 && c.session.ctx.Err() == nil {
				continue
			}
			// The last reply is queued just after its delivery is written off.
			time.Sleep(10 * time.Millisecond)
			if err := c.flushReplies(); err != nil {
				return err
			}
			return errDraining
		}
		if err := c.stream.Send(response); err != nil {
			return err
		}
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
				reply(c.session.settle(ack))
				<-slots
			})
		default:
			reply(c.session.settle(ack))
		}
	}
}

// deliver queues a message for the client; settle runs when the client answers.
func (c *consumeCall) deliver(ctx context.Context, headers map[string]string, body []byte, settle settleFunc) error {
	message := &arkepb.Message{Uuid: c.session.remember(c, settle), Headers: headers, Body: body, Address: c.source.Address}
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
