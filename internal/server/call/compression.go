package call

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
)

func (c *serverCall) setCompression(req *protocol.Request) error {
	if req.Compression != "" {
		c.decompressor = codec.Decompressor(req.Compression, c.server.config.Decompressor)
		if c.decompressor == nil {
			if c.exchange == &c.grpc { // gRPC requires the server to list the compressors that it takes.
				_ = (*transportStream)(c).SetTrailer(metadata.Pairs("grpc-accept-encoding", codec.Compressors())) // fails only after the end
			}
			return status.Errorf(codes.Unimplemented, "grpc: Decompressor is not installed for grpc-encoding %q", req.Compression)
		}
	}
	c.accept = req.Accept
	compressor := c.server.config.Compressor
	// grpc-go imposes its deprecated compressor on every gRPC client.
	if imposed := compressor != nil && c.exchange == &c.grpc; !imposed {
		if req.ReplyCompression == "" {
			return nil
		}
		compressor = encoding.GetCompressor(req.ReplyCompression)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.more().compressor = compressor
	return nil
}

// compressionStream returns the stream on which grpc.SetSendCompressor works.
func (c *serverCall) compressionStream() grpc.ServerTransportStream {
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.more()
	choice := x.choice
	if choice == nil {
		choice = adopt.NewCompressionStream(c.accept)
	}
	switch {
	case choice == nil:
		return c.transport()
	case c.stage != unstarted:
		choice.Fix()
	default:
		x.choice = choice
	}
	return choice.Stream()
}

// replyCompressorLocked returns the compressor of replies, or nil. The call has extras.
func (c *serverCall) replyCompressorLocked() encoding.Compressor {
	x := c.extras
	if x.choice == nil || x.choice.Chosen() == "" {
		return x.compressor
	}
	return encoding.GetCompressor(x.choice.Chosen())
}

// fixCompressorLocked settles that compressor for the header, and returns its name or "".
func (c *serverCall) fixCompressorLocked(first *protocol.Reply) string {
	x := c.extras
	// A status alone may come from the deadline's timer, while the handler is choosing.
	if statusAlone := first.End && first.Message == nil; !statusAlone {
		x.compressor = c.replyCompressorLocked()
		x.chosen = x.chosen || x.choice != nil && x.choice.Chosen() != ""
	}
	if x.choice != nil {
		x.choice.Fix()
		x.choice = nil
	}
	if x.compressor == nil {
		return ""
	}
	return x.compressor.Name()
}

var errNoCall = errors.New("the context does not belong to a call on a Godwit server")

// AcceptedCompressors returns the compressors that the caller says it takes.
func AcceptedCompressors(ctx context.Context) ([]string, error) {
	c := fromContext(ctx)
	if c == nil {
		return nil, errNoCall
	}
	var names []string
	for name := range strings.SplitSeq(c.accept, ",") {
		name, _, _ = strings.Cut(name, ";")
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names, nil
}

// SetCompressor chooses the compressor of the call's replies.
func SetCompressor(ctx context.Context, name string) error {
	accepted, err := AcceptedCompressors(ctx)
	if err != nil {
		return err
	}
	compressor := encoding.GetCompressor(name)
	switch {
	case name == encoding.Identity:
	case compressor == nil:
		return fmt.Errorf("compressor %q is not registered", name)
	case !slices.Contains(accepted, name):
		return fmt.Errorf("the client does not accept compressor %q", name)
	}
	c := fromContext(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stage != unstarted {
		return errors.New("the compressor cannot change once the header is sent")
	}
	x := c.more()
	x.compressor, x.choice, x.chosen = compressor, nil, true
	return nil
}
