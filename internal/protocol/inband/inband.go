// Package inband reads responses whose outcome travels in the body, as a last
// envelope with a flag of its own. gRPC-Web and Connect's streams are such.
package inband

import (
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// Frames is the part of a protocol.ClientExchange that such protocols share.
type Frames struct {
	Stream      stream.Client
	Compression string // of the response
	reader      envelope.Reader
}

// Send implements protocol.ClientExchange.
func (f *Frames) Send(p protocol.Part) error { return f.Stream.Send(grpcwire.Frame(p)) }

// Next returns the next message, or with last set the decompressed contents of
// the envelope that has lastFlag.
func (f *Frames) Next(limit int, lastFlag byte) (message protocol.Message, last bool, err error) {
	flags, data, err := f.reader.Next(f.Stream, limit)
	if flags&lastFlag == 0 {
		if err == nil {
			message, err = grpcwire.Message(flags, data, f.reader.Owner())
		}
		return message, false, err
	}
	if _, tooLarge := errors.AsType[*envelope.TooLargeError](err); tooLarge {
		// The caller's limit is for messages.
		_, data, err = f.reader.Next(f.Stream, unary.MaxOutcome)
	}
	if err == nil && flags&grpcwire.FlagCompressed != 0 {
		data, err = unary.Expand(f.Compression, data)
	}
	return protocol.Message{Data: data}, true, err
}

// Finish waits for the body's end, which follows the last envelope. Closing
// before it would reset the stream, and over HTTP/1.1 lose the connection. It
// returns a status if there is more in the body, which neither protocol allows.
func (f *Frames) Finish() error {
	_, _, err := f.reader.Next(f.Stream, 0)
	if _, tooLarge := errors.AsType[*envelope.TooLargeError](err); err == nil || tooLarge || errors.Is(err, io.ErrUnexpectedEOF) {
		return status.Error(codes.Internal, "the server sent more after the call's status")
	}
	if errors.Is(err, io.EOF) {
		f.reader.Release()
	}
	return nil // the outcome is known, even if the stream was then lost
}

// Release implements protocol.ClientExchange.
func (f *Frames) Release() { f.reader.Release() }

// Close implements protocol.ClientExchange.
func (f *Frames) Close() { f.Stream.Reset(stream.Cancel) }
