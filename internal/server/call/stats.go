package call

import (
	"context"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/protocol"
)

// Events come in grpc-go's order, which otelgrpc depends on. None of them
// points into a pooled buffer, so reuse stays on.

func (c *serverCall) emit(event stats.RPCStats) {
	for _, h := range c.server.listeners {
		h.HandleRPC(c.ctx, event)
	}
}

// statsTag lets each handler tag the context, and appends the observers' observations.
func (c *serverCall) statsTag(req *protocol.Request, observations []observe.Observation) []observe.Observation {
	for _, h := range c.server.config.Stats {
		observer := observe.Of(h)
		if observer == nil {
			c.ctx = h.TagRPC(c.ctx, &stats.RPCTagInfo{FullMethodName: c.name})
			continue
		}
		ctx, observation := observer.Begin(c.ctx, c.description())
		c.ctx = ctx
		if observation != nil {
			observations = append(observations, observation)
		}
	}
	if c.server.listeners != nil {
		c.statsInHeader(req)
	}
	return observations
}

func (c *serverCall) description() observe.Call {
	call := observe.Call{
		RPCTagInfo: stats.RPCTagInfo{FullMethodName: c.name},
		Known:      c.method != nil && c.method != c.server.unknown,
		Unserved:   c.method == nil,
		Local:      c.stream.Link().Local,
	}
	// A tap or a stats handler may have given the call other metadata.
	if c.server.config.Tap == nil && c.ctx == context.Context((*callContext)(c)) {
		call.Head = c.stream.Request()
	}
	return call
}

// list puts the call on a debug page's board.
func (c *serverCall) list(board *activity.Board) *activity.Call {
	name := c.name
	if c.method == c.server.unknown {
		name = activity.Unregistered
	}
	return board.Begin(name, c.stream.Link().Remote)
}

func (c *serverCall) statsInHeader(req *protocol.Request) {
	link := c.stream.Link()
	c.emit(&stats.InHeader{
		FullMethod:  c.name,
		RemoteAddr:  link.Remote,
		LocalAddr:   link.Local,
		Compression: req.Compression,
		WireLength:  c.stream.Request().WireLen,
		Header:      c.exchange.Metadata(), // It is a fresh copy, since a stats handler may change it.
	})
}

func (c *serverCall) statsBegin() time.Time {
	began := time.Now()
	if c.server.listeners != nil {
		c.emit(&stats.Begin{BeginTime: began, IsClientStream: c.method.kind.ClientStreams, IsServerStream: c.method.kind.ServerStreams})
	}
	return began
}

func (c *serverCall) statsInPayload(m any, length int, message protocol.Message) {
	if c.server.observed {
		c.bytesReceived.Add(int64(len(message.Data)))
	}
	if c.server.listeners == nil {
		return
	}
	c.emit(&stats.InPayload{
		Payload:          m,
		Length:           length,
		CompressedLength: len(message.Data),
		WireLength:       message.WireLength,
		RecvTime:         time.Now(),
	})
}

func (c *serverCall) statsSent(reply *protocol.Reply, out outgoing, compressedLength int) {
	if c.server.observed {
		c.bytesSent.Add(int64(compressedLength))
	}
	if c.server.listeners == nil {
		return
	}
	trailersOnly := reply.End && reply.Message == nil && len(reply.Header) == 0
	if reply.Start && !trailersOnly {
		c.emit(&stats.OutHeader{Header: orEmpty(reply.Header), Compression: c.reportedCompression(reply)})
	}
	if reply.Message != nil {
		c.emit(&stats.OutPayload{
			Payload:          out.message,
			Length:           out.length,
			CompressedLength: compressedLength,
			WireLength:       envelope.PrefixLen + compressedLength,
			SentTime:         time.Now(),
		})
	}
	if reply.End {
		c.emit(&stats.OutTrailer{Trailer: orEmpty(reply.Trailer)})
	}
}

// reportedCompression is "identity" if the handler asked for none, as in grpc-go.
func (c *serverCall) reportedCompression(first *protocol.Reply) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first.Compression == "" && c.extras != nil && c.extras.chosen {
		return encoding.Identity
	}
	return first.Compression
}

// orEmpty needs no copy: the call has no more use for metadata that it has sent.
func orEmpty(md metadata.MD) metadata.MD {
	if md == nil {
		return metadata.MD{}
	}
	return md
}

// statsEnd tells the observers last, so that a stats handler can still add to a span.
func (c *serverCall) statsEnd(observations []observe.Observation, began time.Time, err error) {
	if c.server.listeners != nil {
		c.emit(&stats.End{BeginTime: began, EndTime: time.Now(), Error: err})
	}
	if len(observations) == 0 {
		return
	}
	outcome := observe.Outcome{Err: err, Elapsed: time.Since(began), Sent: c.bytesSent.Load(), Received: c.bytesReceived.Load()}
	for _, observation := range observations {
		observation.End(c.ctx, outcome)
	}
}
