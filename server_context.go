package godwit

import (
	"context"
	"fmt"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/stream"
)

// Draining returns a channel that is closed when the server wants the handler's
// call to end: it is stopping gracefully, or the connection has reached its
// maximum age. The call goes on until the handler returns. It works for the
// requests of an [HTTPHandler] too. For any other context, the channel is nil.
func Draining(ctx context.Context) <-chan struct{} {
	if draining := call.Draining(ctx); draining != nil {
		return draining
	}
	return stream.Draining(ctx)
}

// ProtocolOf returns the protocol that carries a handler's call. It reports false
// if ctx does not belong to a call on Godwit's engine.
func ProtocolOf(ctx context.Context) (Protocol, bool) {
	exchange, link := call.Carrier(ctx)
	if exchange == nil {
		return GRPC, false
	}
	if link.Lean && exchange.Protocol() == protocol.GRPC {
		return Lean, true
	}
	return publicProtocols[exchange.Protocol()], true
}

// SetSendCompressor chooses the compressor of a handler's replies, before the
// header is sent. It must be "identity", or be registered and accepted by the
// client. It replaces grpc.SetSendCompressor.
func SetSendCompressor(ctx context.Context, name string) error {
	if err := call.SetCompressor(ctx, name); err != nil {
		return fmt.Errorf("godwit: SetSendCompressor: %w", err)
	}
	return nil
}

// ClientSupportedCompressors returns the compressors that a handler's client
// accepts. It replaces grpc.ClientSupportedCompressors.
func ClientSupportedCompressors(ctx context.Context) ([]string, error) {
	names, err := call.AcceptedCompressors(ctx)
	if err != nil {
		return nil, fmt.Errorf("godwit: ClientSupportedCompressors: %w", err)
	}
	return names, nil
}
