package call

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

var errHeaderSent = status.Error(codes.Internal, "transport: SendHeader called multiple times")

// An outgoing is what stats handlers hear of a reply's message. It is zero if there is none.
type outgoing struct {
	message any
	length  int // before compression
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
	if !c.account().AdmitReply(encoded.Buf.Len()) {
		encoded.Buf.Free()
		return c.fail(c.shed(errReplyDropped))
	}
	if encoded.Buf.HasGap() && !c.borrows() {
		encoded.Buf.Fill()
	}
	if last && c.expired() {
		encoded.Buf.Free()
		return c.fail(c.contextError())
	}
	reply := protocol.Reply{Message: encoded.Buf, Compressed: encoded.Compressed, End: last}
	err = c.announce(&reply, outgoing{m, encoded.Length})
	if err != nil {
		return c.fail(c.streamError(err))
	}
	return nil
}

// borrows reports whether a reply with a gap would reach a transport that takes it.
func (c *serverCall) borrows() bool {
	_, ok := c.stream.(stream.Borrower)
	return ok && c.exchange == &c.grpc
}

// addMetadataLocked gives a reply the header or the trailer that is due with it.
func (c *serverCall) addMetadataLocked(r *protocol.Reply) {
	x := c.extras
	if x == nil {
		return
	}
	if r.Start {
		r.Header = x.header
		r.Compression = c.fixCompressorLocked(r)
	}
	if r.End {
		r.Trailer, r.BadMessage = x.trailer, x.badMessage
	}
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
	if c.stage != unstarted {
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
	err := c.announce(new(protocol.Reply), outgoing{})
	if err != nil {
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
	if c.stage == ended {
		return errHeaderSent
	}
	x := c.more()
	x.trailer = metadata.Join(x.trailer, md)
	return nil
}
