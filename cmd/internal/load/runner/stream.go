package runner

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/payload"
)

// errNoMessage ends a server stream that sent nothing within stream-call-duration.
var errNoMessage = status.Error(codes.Canceled, "no message came within stream-call-duration")

func (c *stepCaller) streamContext() (context.Context, context.CancelFunc) {
	if timeout := c.Config.Timeout; timeout > 0 {
		return context.WithTimeout(c.ctx, timeout)
	}
	return context.WithCancel(c.ctx)
}

// stream makes one streaming call and fills in o.
func (c *stepCaller) stream(request *payload.Request, o *outcome) {
	ctx, cancel := c.streamContext()
	defer cancel()
	var watch *time.Timer
	if !c.kind.ClientStreams && c.Config.StreamCallDuration > 0 {
		watch = time.AfterFunc(c.Config.StreamCallDuration, cancel)
	}
	c.arrived.begin(o.begin)
	stream, err := c.turn.session.conn.NewStream(withMetadata(ctx, request), &c.kind, c.Path, c.options...)
	if err == nil {
		err = c.exchange(ctx, cancel, stream, request.Messages, o)
	}
	o.end, o.err = time.Since(c.run.start), err

	code := status.Code(err)
	watched := watch != nil && !watch.Stop() && code == codes.Canceled
	switch {
	case watched && o.received == 0:
		o.err = errNoMessage
	case watched:
		o.err, o.unanswered = nil, true
	case !c.kind.ClientStreams:
		o.short = o.received < int64(c.Config.StreamCallCount)
	}
	if c.kind.ServerStreams {
		if code == codes.Canceled || code == codes.DeadlineExceeded {
			c.arrived.stillWaiting(o.end - o.heard)
		}
		c.flushArrivals(o)
	}
	if stream != nil && c.checker != nil && c.Checks.Metadata {
		// A stream that reached stream-call-count is still running.
		cancel()
		// Header fails only with the call's own error, which o has already.
		c.checker.Header, _ = stream.Header()
		c.checker.Trailer = stream.Trailer()
	}
}

func (c *stepCaller) exchange(ctx context.Context, cancel func(), stream grpc.ClientStream, messages []*payload.Message, o *outcome) (err error) {
	if !c.kind.ClientStreams || !c.kind.ServerStreams {
		o.sent, err = c.send(ctx, stream, messages)
		if err != nil {
			return err
		}
		return c.receive(stream, o)
	}
	// Both sides must move at once, or flow control could stop both.
	sendResult := make(chan error, 1)
	var sent int64
	go func() {
		var err error
		sent, err = c.send(ctx, stream, messages)
		if err != nil {
			cancel()
		}
		sendResult <- err
	}()
	err = c.receive(stream, o)
	cancel()
	if sendErr := <-sendResult; sendErr != nil && status.Code(err) == codes.Canceled {
		err = sendErr
	}
	o.sent = sent
	return err
}

// send sends the stream's messages and half-closes it. That the stream has
// already ended is not its error: receive reports why.
func (c *stepCaller) send(ctx context.Context, stream grpc.ClientStream, messages []*payload.Message) (sent int64, err error) {
	cfg := c.Config
	count := int64(len(messages))
	var deadline time.Time
	if c.kind.ClientStreams {
		if cfg.StreamCallCount > 0 && count > 0 {
			count = int64(cfg.StreamCallCount)
		}
		if cfg.StreamCallDuration > 0 {
			deadline = time.Now().Add(cfg.StreamCallDuration)
		}
	}
	for ; sent < count; sent++ {
		if sent > 0 && !awaitInterval(ctx, cfg.StreamInterval, deadline) {
			break
		}
		message := messages[sent%int64(len(messages))]
		if sent > 0 && cfg.StreamDynamicMessages {
			message, c.broken = c.builder.Again(sent)
			if c.broken != nil {
				return sent, c.broken
			}
		}
		if err := stream.SendMsg(message); errors.Is(err, io.EOF) {
			return sent, nil
		} else if err != nil {
			return sent, err
		}
	}
	if ctx.Err() != nil {
		return sent, nil // a half-close would tell the server that the stream is complete
	}
	return sent, stream.CloseSend()
}

// awaitInterval waits between two messages and reports whether to send the next.
func awaitInterval(ctx context.Context, interval time.Duration, deadline time.Time) bool {
	inTime := true
	if !deadline.IsZero() {
		left := time.Until(deadline)
		inTime, interval = interval < left, min(interval, left)
	}
	if interval <= 0 {
		return inTime
	}
	select {
	case <-time.After(interval):
		return inTime
	case <-ctx.Done():
		return false
	}
}

// receive reads until the stream ends or has given the messages asked for.
func (c *stepCaller) receive(stream grpc.ClientStream, o *outcome) error {
	for {
		if err := stream.RecvMsg(&c.reply); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if !c.kind.ServerStreams {
			c.took(o)
			return nil
		}
		now := time.Since(c.run.start)
		c.arrived.add(o.heard, now)
		o.heard = now
		if c.arrived.due() {
			c.flushArrivals(o)
		}
		c.took(o)
		if !c.kind.ClientStreams && o.received == int64(c.Config.StreamCallCount) {
			return nil
		}
	}
}

func (c *stepCaller) flushArrivals(o *outcome) {
	if c.Index < len(c.run.Plan.Measured) {
		c.run.record.addArrivals(c.Step, &c.arrived, o.skip)
	}
	c.arrived.flushed()
}

// A stream takes the recorder's lock after this many messages or this long.
const (
	arrivalBatch    = 256
	arrivalInterval = 100 * time.Millisecond
)

// arrivals is the waits for a stream's messages that are not recorded yet.
type arrivals struct {
	waits       []time.Duration
	hasFirst    bool          // waits starts with the wait for the first message
	gaveUp      bool          // waits ends with a wait that no message ended
	longest     time.Duration // of the whole stream
	from, until time.Duration // the latest wait that a message ended
	lastFlush   time.Duration
}

func (a *arrivals) begin(now time.Duration) {
	*a = arrivals{waits: a.waits[:0], hasFirst: true, from: now, until: now, lastFlush: now}
}

func (a *arrivals) add(from, until time.Duration) {
	a.waits = append(a.waits, until-from)
	a.from, a.until, a.longest = from, until, max(a.longest, until-from)
}

// stillWaiting counts a wait that was given up. The true wait would have been
// longer, so it says something only if it is already the stream's longest.
func (a *arrivals) stillWaiting(waited time.Duration) {
	if waited > a.longest {
		a.waits = append(a.waits, waited)
		a.gaveUp = true
	}
}

func (a *arrivals) due() bool {
	return len(a.waits) >= arrivalBatch || a.until-a.lastFlush >= arrivalInterval
}

func (a *arrivals) flushed() { a.waits, a.hasFirst, a.lastFlush = a.waits[:0], false, a.until }
