package call

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

var errHeaderSent = status.Error(codes.Internal, "transport: SendHeader called multiple times")

// An outgoing is a reply message, as given and as encoded.
type outgoing struct {
	message any
	codec.Encoded
}

// send sends a message, and with last the OK status too. An error ends the call.
func (c *serverCall) send(m any, last bool) error {
	var compressor encoding.Compressor
	c.mu.Lock()
	if c.extras != nil {
		compressor = c.replyCompressorLocked()
	}
	c.mu.Unlock()

	encoded, err := c.encode(compressor, m)
	if err != nil {
		return c.failMessage(err)
	}
	if size, limit := encoded.Buf.Len(), c.server.config.MaxSendSize; size > limit {
		encoded.Buf.Free()
		return c.failMessage(status.Errorf(codes.ResourceExhausted, "trying to send message larger than max (%d vs. %d)", size, limit))
	}
	if encoded.Buf.HasGap() && !c.borrows() {
		encoded.Buf.Fill()
	}
	if last && c.expired() {
		encoded.Buf.Free()
		return c.fail(c.contextError())
	}
	c.sendMu.Lock()
	if err := c.replyAndUnlock(&outgoing{m, encoded}, last, nil); err != nil {
		return c.fail(c.streamError(err))
	}
	return nil
}

// borrows reports whether a reply with a gap would reach a transport that takes it.
func (c *serverCall) borrows() bool {
	_, ok := c.stream.(stream.Borrower)
	return ok && c.exchange == &c.grpc
}

// end sends the status, unless one has been sent.
func (c *serverCall) end(st *status.Status) {
	// In one step, so that expire cannot take this for a send that is stuck.
	c.mu.Lock()
	free := c.sendMu.TryLock()
	c.ending = c.ending || free
	c.mu.Unlock()
	if !free {
		c.closeBehindSend(st)
		c.sendMu.Lock()
	}
	_ = c.replyAndUnlock(nil, true, st) // a client that left needs no status
}

// endUnannounced ends a call of which the stats handlers have not heard.
func (c *serverCall) endUnannounced(st *status.Status) {
	c.sendMu.Lock()
	c.endUnannouncedAndUnlock(st)
	c.cancel(context.Canceled)
}

// endUnannouncedAndUnlock sends the status with no event. It is called with sendMu held.
func (c *serverCall) endUnannouncedAndUnlock(st *status.Status) {
	defer c.sendMu.Unlock()
	reply := protocol.Reply{End: true, Status: st}
	if c.claim(&reply) {
		_ = c.exchange.Send(reply) // A client that left needs no status.
	}
}

// closeBehindSend makes the send under way the last, and stops it waiting for
// the client. Returning is a handler's only way to give up on a slow one.
func (c *serverCall) closeBehindSend(st *status.Status) {
	c.mu.Lock()
	if x := c.more(); !x.closing {
		x.closing, x.status = true, st
	}
	c.mu.Unlock()
	if s, ok := c.stream.(stream.Unblocker); ok {
		s.Unblock()
	}
}

// replyAndUnlock sends the header if it has not gone, then any message, then
// with last the status. It is called with sendMu held.
func (c *serverCall) replyAndUnlock(out *outgoing, last bool, st *status.Status) error {
	reply := protocol.Reply{End: last, Status: st}
	var compressedLength int
	if out != nil {
		reply.Message, reply.Compressed, compressedLength = out.Buf, out.Compressed, out.Buf.Len()
	}
	if !c.claim(&reply) {
		c.sendMu.Unlock()
		reply.Message.Free()
		return stream.ErrEnded
	}
	err := c.exchange.Send(reply)
	c.sendMu.Unlock()

	if err == nil && c.server.config.Stats != nil && c.ctx != nil {
		c.statsSent(&reply, out, compressedLength)
	}
	if last {
		c.cancel(context.Canceled)
	}
	return err
}

// claim fills in the reply's metadata, and reports whether it may be sent.
func (c *serverCall) claim(reply *protocol.Reply) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return false
	}
	x := c.extras
	if x != nil && x.closing {
		if !reply.End || reply.Message != nil {
			return false
		}
		reply.Status = x.status // whoever gets to send it
	}
	reply.Start = !c.started
	c.started, c.ended = true, reply.End
	if x == nil {
		return true
	}
	if reply.Start {
		reply.Header = x.header
		reply.Compression = c.fixCompressorLocked(reply)
	}
	if reply.End {
		reply.Trailer, reply.BadMessage = x.trailer, x.badMessage
		if x.sendWatch != nil {
			x.sendWatch.Stop()
		}
	}
	return true
}

// A transportStream is a call as a grpc.ServerTransportStream, which is how
// grpc.SetHeader and its kin reach it.
type transportStream serverCall

func (c *serverCall) transport() *transportStream { return (*transportStream)(c) }

func (t *transportStream) Method() string { return t.name }

func (t *transportStream) SetHeader(md metadata.MD) error {
	if len(md) == 0 {
		return nil
	}
	return (*serverCall)(t).addHeader(md)
}

func (c *serverCall) addHeader(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started {
		return errHeaderSent
	}
	if len(md) > 0 {
		x := c.more()
		x.header = metadata.Join(x.header, md)
	}
	return nil
}

func (t *transportStream) SendHeader(md metadata.MD) error {
	c := (*serverCall)(t)
	if err := c.addHeader(md); err != nil {
		return err
	}
	c.sendMu.Lock()
	if err := c.replyAndUnlock(nil, false, nil); err != nil {
		return c.streamError(err)
	}
	return nil
}

func (t *transportStream) SetTrailer(md metadata.MD) error {
	if len(md) == 0 {
		return nil
	}
	c := (*serverCall)(t)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return errHeaderSent
	}
	x := c.more()
	x.trailer = metadata.Join(x.trailer, md)
	return nil
}
