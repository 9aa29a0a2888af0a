package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// The limits of a call that neither its options nor the service config set.
const (
	defaultMaxRecv     = 4 << 20
	defaultMaxSend     = math.MaxInt32
	defaultRetryBuffer = 256 << 10
)

// A start is what the user said about a call.
type start struct {
	method         string
	kind           protocol.Kind
	defaults, opts []grpc.CallOption
	pinned         func() *channel.ReadyConn // set for the channel's own calls
}

// A call is what the attempts of one call share. It does not change after begin.
type call struct {
	settings
	client *Client
	ctx    context.Context
	cancel context.CancelFunc // nil if ctx is the user's
	method string
	kind   protocol.Kind
	pinned func() *channel.ReadyConn

	compressor        encoding.Compressor
	stats             []stats.Handler // those that are sent events
	observed          bool            // there are others
	retry             *serviceconfig.Retry
	hedging           *serviceconfig.Hedging
	throttle          *serviceconfig.Throttle
	waitedForResolver bool
}

// begin applies the service config and the options. Whatever it returns, end
// must follow.
func (c *call) begin(ctx context.Context, client *Client, s *start) error {
	c.client, c.ctx, c.method, c.kind, c.pinned = client, ctx, s.method, s.kind, s.pinned
	var (
		config    *serviceconfig.Config
		configErr error
	)
	if c.pinned == nil {
		c.stats = client.listeners
		c.observed = len(c.stats) < len(client.cfg.Channel.Stats)
		client.channel.Begin()
		client.tally.Begin()
		config, c.waitedForResolver, configErr = client.channel.ServiceConfig(ctx)
	}
	policy := config.Method(c.method)
	c.waitForReady = policy.WaitForReady != nil && *policy.WaitForReady
	c.maxSend, c.maxRecv, c.retryBuffer = -1, -1, defaultRetryBuffer
	// Options are applied even to a call that has failed, for OnFinish.
	if err := cmp.Or(c.apply(s.defaults), c.apply(s.opts), configErr); err != nil {
		return err
	}
	c.maxSend = sizeLimit(c.maxSend, policy.MaxRequest, defaultMaxSend)
	c.maxRecv = sizeLimit(c.maxRecv, policy.MaxResponse, defaultMaxRecv)
	if config != nil && !client.cfg.DisableRetry {
		c.retry, c.hedging, c.throttle = policy.Retry, policy.Hedging, config.Throttle
	}
	if policy.Timeout != nil {
		c.ctx, c.cancel = context.WithTimeout(ctx, *policy.Timeout)
	} else if c.showsContext(config) {
		c.ctx, c.cancel = context.WithCancel(ctx)
	}
	return c.chooseEncoding()
}

// showsContext reports whether a user's plug-in will see the call's context, and
// may wait for it to end with the call. Other unary calls save making one.
func (c *call) showsContext(config *serviceconfig.Config) bool {
	ch := &c.client.cfg.Channel
	hasCredentials := c.credentials != nil || len(ch.CallCredentials) > 0 || ch.Bundle != nil
	return len(c.stats) > 0 || hasCredentials || config != nil && config.ForeignBalancer
}

// sizeLimit returns the lower of the limits that are set.
func sizeLimit(option int, configured *int, otherwise int) int {
	switch {
	case configured == nil && option < 0:
		return otherwise
	case configured == nil:
		return option
	case option < 0:
		return *configured
	}
	return min(option, *configured)
}

func (c *call) chooseEncoding() error {
	switch {
	case c.codec == nil && c.subtype == "":
		c.codec = c.client.protobuf
	case c.codec == nil:
		c.codec = codec.Lookup(c.subtype)
		if c.codec == nil {
			return status.Errorf(codes.Internal, "no codec registered for content-subtype %s", c.subtype)
		}
	case c.subtype == "" && !c.unnamedCodec:
		c.subtype = strings.ToLower(c.codec.Name())
	}
	if c.batch {
		c.codec = codec.Batched(c.codec)
	}
	if own := c.client.cfg.Compressor; own != nil && c.compression == "" && c.pinned == nil {
		c.compression, c.compressor = own.Name(), own
	} else if c.compression != "" && c.compression != encoding.Identity {
		c.compressor = encoding.GetCompressor(c.compression)
		if c.compressor == nil {
			return status.Errorf(codes.Internal, "grpc: Compressor is not installed for requested grpc-encoding %q", c.compression)
		}
	}
	return nil
}

// encode prepares a request message.
func (c *call) encode(with codec.Codec, message any) (codec.Encoded, error) {
	encoded, err := c.witness.encode(with, c.compressor, message)
	if size := encoded.Buf.Len(); size > c.maxSend {
		encoded.Buf.Free()
		return codec.Encoded{}, status.Errorf(codes.ResourceExhausted, "trying to send message larger than max (%d vs. %d)", size, c.maxSend)
	}
	return encoded, err
}

// end gives the user the results they asked for. last is the final attempt, or
// nil, and has been finished.
func (c *call) end(last *attempt, err error) {
	if err == nil {
		c.throttle.Succeeded()
	}
	c.witness.noteEnd(last)
	if len(c.results) > 0 {
		c.fillResults(last, err)
	}
	if c.cancel != nil {
		c.cancel()
	}
	if c.pinned == nil {
		c.client.channel.End()
		c.client.tally.End(err)
	}
}

func (c *call) fillResults(last *attempt, err error) {
	if last != nil && last.exchange != nil {
		for _, opt := range c.results {
			switch o := opt.(type) {
			case grpc.HeaderCallOption:
				*o.HeaderAddr = last.header()
			case grpc.TrailerCallOption:
				*o.TrailerAddr = last.trailer()
			case grpc.PeerCallOption:
				*o.PeerAddr = last.conn.Peer
			}
		}
	}
	for _, opt := range c.results {
		if o, ok := opt.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}

// interrupted returns the status of a call whose context or channel has ended,
// or nil.
func (c *call) interrupted() error {
	if err := c.ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	if c.client.channel.Context().Err() != nil {
		return channel.ErrClosed
	}
	return nil
}

// pause waits between attempts. It returns a status if it was interrupted.
func (c *call) pause(d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-c.ctx.Done():
		case <-c.client.channel.Context().Done():
		}
	}
	return c.interrupted()
}

// statusOf turns an error of a stream or a protocol into the call's status.
func (c *call) statusOf(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); ok {
		return err
	}
	reset, wasReset := errors.AsType[*stream.ResetError](err)
	_, lost := errors.AsType[*stream.ConnError](err)
	remote := wasReset && reset.Remote
	// A server that cannot send the status of a deadline resets the stream, with
	// INTERNAL_ERROR if net/http serves it, or closes an HTTP/1.1 connection.
	if (remote || lost) && c.overdue() {
		return status.FromContextError(context.DeadlineExceeded).Err()
	}
	if remote {
		return status.Error(codeOfReset(reset.Code), reset.Error())
	}
	if interruption := c.interrupted(); interruption != nil {
		return interruption
	}
	if tooLarge, ok := errors.AsType[*envelope.TooLargeError](err); ok {
		return status.Errorf(codes.ResourceExhausted, "grpc: %v", tooLarge)
	}
	switch {
	case lost:
	case wasReset, errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, stream.ErrHeadTooLarge):
		return status.Error(codes.Internal, err.Error())
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	}
	return status.Error(codes.Unavailable, err.Error())
}

// overdue reports whether the deadline has passed. The server's timer for it
// can fire before the context's.
func (c *call) overdue() bool {
	deadline, ok := c.ctx.Deadline()
	return ok && !deadline.After(time.Now())
}

// codeOfReset maps the error code of RST_STREAM, by gRPC's PROTOCOL-HTTP2.md.
// For FLOW_CONTROL_ERROR and unknown codes it follows grpc-go instead.
func codeOfReset(code stream.Code) codes.Code {
	switch code {
	case stream.RefusedStream:
		return codes.Unavailable
	case stream.Cancel:
		return codes.Canceled
	case stream.FlowControlError, stream.EnhanceYourCalm:
		return codes.ResourceExhausted
	case stream.InadequateSecurity:
		return codes.PermissionDenied
	default:
		if code > stream.HTTP11Required {
			return codes.Unknown
		}
		return codes.Internal
	}
}
