package call

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// miscounted returns the status for a wrong number of requests, which gRPC's
// table of status codes makes Unimplemented and grpc-go Internal.
func (c *serverCall) miscounted(received string) error {
	code := codes.Unimplemented
	if c.server.config.StockCodes && c.exchange == &c.grpc {
		code = codes.Internal
	}
	return status.Error(code, "cardinality violation: received "+received+" non-client-streaming RPC")
}

// recv decodes the next request. Any error but io.EOF ends the call.
func (c *serverCall) recv(m any, badMessageIsInvalid bool) error {
	err := c.recvMessage(m, badMessageIsInvalid)
	if err == nil || err == io.EOF { //nolint:errorlint // only a bare io.EOF is the end
		return err
	}
	return c.failMessage(c.streamError(err))
}

func (c *serverCall) recvMessage(m any, badMessageIsInvalid bool) error {
	single := !c.method.kind.ClientStreams
	awaited := quota.AnyMessage
	if single {
		awaited = quota.OnlyMessage
	}
	account, limit := c.account(), c.server.config.MaxRecvSize
	account.Awaiting(awaited)
	message, err := c.exchange.Recv(limit)
	account.Consumed(message.WireLength)
	if err != nil {
		if single && !c.received && errors.Is(err, io.EOF) {
			return c.miscounted("no request message from")
		}
		return err
	}
	c.received = true
	length, err := c.decode(message, m, badMessageIsInvalid)
	c.exchange.Release()
	if err != nil {
		return err
	}
	c.noteReceived(message, length)
	if c.server.config.Stats != nil {
		c.statsInPayload(m, length, message)
	}
	if !single {
		return nil
	}
	account.Awaiting(awaited)
	_, err = c.exchange.Recv(limit)
	account.Consumed(0)
	switch {
	case err == nil:
		return c.miscounted("multiple request messages for")
	case !errors.Is(err, io.EOF):
		return err
	case c.deadline.IsZero():
		return nil
	}
	return c.contextError() // a call that expired on its way never reaches the handler
}

// decode returns the message's length once decompressed.
func (c *serverCall) decode(message protocol.Message, m any, badMessageIsInvalid bool) (int, error) {
	data, owner := message.Data, message.Owner
	if message.Compressed {
		if c.decompressor == nil {
			return 0, status.Error(codes.Internal, "grpc: compressed flag set with identity or empty encoding")
		}
		plain, err := codec.Decompress(c.decompressor, data, c.server.config.MaxRecvSize)
		if status.Code(err) == codes.Internal {
			return 0, c.badMessage(status.Convert(err).Message(), badMessageIsInvalid)
		} else if err != nil {
			return 0, err
		}
		defer plain.Free()
		data, owner = plain.Bytes(), nil
	}
	if err := codec.Decode(c.codec, data, owner, m); err != nil {
		text := err.Error()
		if _, whole := errors.AsType[*protocol.BadRequestError](err); !whole {
			text = "grpc: failed to unmarshal the received message: " + text
		}
		return 0, c.badMessage(text, badMessageIsInvalid)
	}
	return len(data), nil
}

func (c *serverCall) badMessage(text string, invalid bool) error {
	c.mu.Lock()
	c.more().badMessage = true
	c.mu.Unlock()
	if invalid {
		return status.Error(codes.InvalidArgument, text)
	}
	return status.Error(codes.Internal, text)
}

// streamError turns an error of the layers below into a status.
func (c *serverCall) streamError(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if tooLarge, ok := errors.AsType[*envelope.TooLargeError](err); ok {
		return status.Error(codes.ResourceExhausted, "grpc: "+tooLarge.Error())
	}
	_, reset := errors.AsType[*stream.ResetError](err)
	_, lost := errors.AsType[*stream.ConnError](err)
	switch {
	case errors.Is(err, stream.ErrOverloaded):
		return c.shed(errOverloaded)
	case reset || lost || errors.Is(err, stream.ErrEnded) || errors.Is(err, context.Canceled):
		(*callWatcher)(c).Aborted(err) // the transport may not have said so yet
	}
	if cancelled := c.contextError(); cancelled != nil && !errors.Is(err, stream.ErrHeadTooLarge) {
		return cancelled
	}
	return status.Error(codes.Internal, err.Error())
}
