package broker

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// readyHeader is in the response metadata once deliveries can flow.
const readyHeader = "arke-subscription"

var (
	errSecondSource = status.Error(codes.FailedPrecondition, "Only one source message allowed per subscribe")
	// errHalfClosed is the cause with which a feed ends when its client is done.
	errHalfClosed = errors.New("the client half-closed the call")
)

// serve runs a call that has subscribed: deliveries go out, and acks come in.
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
	// With any other cause, the call has ended or, after a Disconnect, stays open.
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
