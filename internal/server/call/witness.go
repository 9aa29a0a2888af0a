package call

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/meter"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A Witness shows an adapter more of a call than gRPC's interfaces do. Other
// calls have none, and pay only for the tests of a nil pointer in this file.
type Witness struct {
	meter.Meter
	call     *serverCall
	deciding atomic.Bool // the handler decides what a failed message means
}

// Attend gives the call of ctx a Witness. It returns nil unless ctx belongs to a
// call of the named method.
func Attend(ctx context.Context, method string) *Witness {
	c := fromContext(ctx)
	if c == nil || c.name != method {
		return nil
	}
	w := &Witness{call: c}
	c.witness.Store(w)
	return w
}

// Stream returns the stream that carries the call, for its request and its link.
func (w *Witness) Stream() stream.Server { return w.call.stream }

// Protocol returns the call's protocol.
func (w *Witness) Protocol() protocol.Name { return w.call.exchange.Protocol() }

// Codec returns the name of the codec that reads and writes the call's messages.
func (w *Witness) Codec() string { return w.call.codec.Name() }

// RequestCompression names the compressor of requests, or is "identity".
func (w *Witness) RequestCompression() string { return meter.NameOf(w.call.decompressor) }

// ReplyCompression names the compressor of replies, or is "identity".
func (w *Witness) ReplyCompression() string { return meter.NameOf(w.replyCompressor()) }

func (w *Witness) replyCompressor() encoding.Compressor {
	c := w.call
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.extras == nil {
		return nil
	}
	return c.replyCompressorLocked()
}

// MeasureReply records the sizes of the reply that a unary handler will return. Its
// error is the status of a reply that is certain to be too large.
func (w *Witness) MeasureReply(reply any) error {
	c := w.call
	intercepted := c.server.unary != nil
	w.Measure(c.codec, w.replyCompressor(), reply, !intercepted)
	sizes := w.Sent()
	size, limit := cmp.Or(sizes.Compressed, sizes.Plain), c.server.config.MaxSendSize
	if size > limit && !intercepted {
		return status.Errorf(codes.ResourceExhausted, "trying to send message larger than max (%d vs. %d)", size, limit)
	}
	return nil
}

// HasOwnMetadata reports whether the incoming metadata of ctx is the request's
// own, and not what an interceptor has put in its place.
func (w *Witness) HasOwnMetadata(ctx context.Context) bool {
	current, _ := ctx.Value(grpcKeys.incoming).(metadata.MD)
	return reflect.ValueOf(current).Pointer() == reflect.ValueOf(w.call.incoming()).Pointer()
}

// LetHandlerDecide says whether a message that cannot be received or encoded
// leaves the call open. The handler can then still choose its error and trailers.
func (w *Witness) LetHandlerDecide(on bool) { w.deciding.Store(on) }

// failMessage returns the status of a message that failed, and in general ends
// the call with it.
func (c *serverCall) failMessage(err error) error {
	w := c.witness.Load()
	if w != nil && w.deciding.Load() {
		return err
	}
	return c.fail(err)
}

// encode encodes a reply. The buffer may have a gap.
func (c *serverCall) encode(compressor encoding.Compressor, reply any) (codec.Encoded, error) {
	if w := c.witness.Load(); w != nil {
		return w.Encode(c.codec, compressor, reply)
	}
	return codec.EncodeWithGap(c.codec, compressor, reply)
}

// noteReceived records a request that had length bytes once decompressed.
func (c *serverCall) noteReceived(message protocol.Message, length int) {
	if w := c.witness.Load(); w != nil {
		w.NoteReceived(message, length)
	}
}
