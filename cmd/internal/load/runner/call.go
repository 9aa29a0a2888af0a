package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/payload"
)

// caller makes one call at a time and reuses its memory for the next.
type caller struct {
	run     *run
	ctx     context.Context // its own child of run.calls, so that calls share no context lock
	cancel  context.CancelFunc
	timed   *deadline // the context of unary calls with a timeout; nil before the first
	builder *payload.Builder
	reply   payload.Reply
	kind    grpc.StreamDesc
	number  int64 // of the request in flight
}

// outcome is one finished call. Times are from the start of the run.
type outcome struct {
	due, begin, end time.Duration
	err             error
	cutOff          bool
	sent, received  int64
}

// errLimitReached is how a server stream ends when the run's limits cancel it.
var errLimitReached = status.Error(codes.Canceled, context.Canceled.Error())

func newCaller(r *run) *caller {
	c := &caller{run: r, builder: r.Source.NewBuilder()}
	c.kind = grpc.StreamDesc{ClientStreams: r.Method.IsStreamingClient(), ServerStreams: r.Method.IsStreamingServer()}
	c.ctx, c.cancel = context.WithCancel(r.calls)
	return c
}

func (c *caller) close() {
	if c.timed != nil {
		c.timed.close()
	}
	c.cancel()
}

func (c *caller) call(w *worker, t ticket) {
	r := c.run
	number := r.firstNumber + t.number
	request, err := c.builder.Request(number, w.id)
	if err != nil {
		r.fail(fmt.Errorf("request %d: %w", number, err))
		return
	}
	c.reply.Keep, c.reply.Bytes = r.OnReply != nil || r.sample.wants(number), nil
	c.number = number

	o := outcome{due: t.due, begin: time.Since(r.start)}
	if c.kind.ClientStreams || c.kind.ServerStreams {
		o.sent, o.received, o.err = c.stream(w.conn, &request)
	} else if o.err = c.unary(w.conn, &request, o.begin); o.err == nil {
		o.received = 1
		c.took(1)
	}
	o.end = time.Since(r.start)

	o.cutOff = o.err != nil && r.calls.Err() != nil && status.Code(o.err) == codes.Canceled
	r.record.add(&o)
	if r.Log != nil {
		r.Log.Debug("call", "request", number, "worker", w.id, "latency", o.end-o.begin, "status", status.Code(o.err).String(),
			"message", status.Convert(o.err).Message(), "cutOff", o.cutOff)
	}
}

// took shows the call's latest reply, its nth, to whatever wants it.
func (c *caller) took(nth int64) {
	r := c.run
	if nth == 1 && r.sample.wants(c.number) {
		r.sample.offer(c.number, c.reply.Bytes)
	}
	if r.OnReply != nil {
		r.OnReply(c.number, c.reply.Bytes)
	}
	c.reply.Keep = r.OnReply != nil
}

func withMetadata(ctx context.Context, request *payload.Request) context.Context {
	if len(request.Metadata) == 0 {
		return ctx
	}
	return metadata.NewOutgoingContext(ctx, request.Metadata)
}

func (c *caller) unary(conn grpc.ClientConnInterface, request *payload.Request, now time.Duration) error {
	r, ctx := c.run, c.ctx
	if timeout := r.config.Timeout; timeout > 0 {
		if c.timed == nil || !c.timed.begin(now) {
			c.timed = newDeadline(c.ctx, r.start, timeout, now)
		}
		ctx = c.timed
		defer c.timed.end()
	}
	return conn.Invoke(withMetadata(ctx, request), r.path, request.Messages[0], &c.reply, r.options...)
}

func (c *caller) streamContext() (context.Context, context.CancelFunc) {
	if timeout := c.run.config.Timeout; timeout > 0 {
		return context.WithTimeout(c.ctx, timeout)
	}
	return context.WithCancel(c.ctx)
}

func (c *caller) stream(conn grpc.ClientConnInterface, request *payload.Request) (sent, received int64, err error) {
	ctx, cancel := c.streamContext()
	defer cancel()
	ctx = withMetadata(ctx, request)
	cfg, messages := c.run.config, request.Messages
	if !c.kind.ClientStreams && cfg.StreamCallDuration > 0 {
		defer time.AfterFunc(cfg.StreamCallDuration, cancel).Stop()
	}
	stream, err := conn.NewStream(ctx, &c.kind, c.run.path, c.run.options...)
	if err != nil {
		return 0, 0, err
	}
	if !c.kind.ClientStreams || !c.kind.ServerStreams {
		if sent, err = c.send(ctx, stream, messages); err == nil {
			received, err = c.receive(stream)
		}
		return sent, received, err
	}
	// Both sides must move at once, or flow control could stop both.
	sendResult := make(chan error, 1)
	var count int64
	go func() {
		var err error
		if count, err = c.send(ctx, stream, messages); err != nil {
			cancel()
		}
		sendResult <- err
	}()
	received, err = c.receive(stream)
	cancel()
	if sendErr := <-sendResult; sendErr != nil && status.Code(err) == codes.Canceled {
		err = sendErr
	}
	return count, received, err
}

// send sends the stream's messages and half-closes it. That the stream has
// already ended is not its error: receive reports why.
func (c *caller) send(ctx context.Context, stream grpc.ClientStream, messages []*payload.Message) (sent int64, err error) {
	cfg := c.run.config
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
		if sent > 0 && !pause(ctx, cfg.StreamInterval, deadline) {
			break
		}
		message := messages[sent%int64(len(messages))]
		if sent > 0 && cfg.StreamDynamicMessages {
			if message, err = c.builder.Again(sent); err != nil {
				c.run.fail(err)
				<-ctx.Done() // the stop cuts this call off like the others
				return sent, status.FromContextError(ctx.Err()).Err()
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

// pause waits between two messages and reports whether to send the next.
func pause(ctx context.Context, interval time.Duration, deadline time.Time) bool {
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

func (c *caller) receive(stream grpc.ClientStream) (received int64, err error) {
	for {
		if err := stream.RecvMsg(&c.reply); errors.Is(err, io.EOF) {
			return received, nil
		} else if err != nil {
			return received, err
		}
		received++
		c.took(received)
		if !c.kind.ServerStreams {
			return received, nil
		}
		if !c.kind.ClientStreams && received == int64(c.run.config.StreamCallCount) {
			return received, errLimitReached
		}
	}
}
