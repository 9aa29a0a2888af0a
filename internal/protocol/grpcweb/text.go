package grpcweb

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// encodeText takes data and returns it in base64. Each piece is padded, so that
// a streamed message can be read without waiting for the next.
func encodeText(data *buffer.Buf) *buffer.Buf {
	defer data.Free()
	size := base64.StdEncoding.EncodedLen(data.Len())
	out := buffer.Get(size)
	base64.StdEncoding.Encode(out.Extend(size), data.Bytes())
	return out
}

// maxTextStep is the most that is decoded at once, as the text needs room too.
const maxTextStep = 24 << 10

// A textReceiver decodes a body that is a run of base64 pieces, each of which
// may end in padding.
type textReceiver struct {
	stream.Receiver
	account *quota.Account // may be nil
	rest    []byte         // up to three characters, short of a group
	err     error
}

func (t *textReceiver) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	for held.Len() < want && t.err == nil {
		if t.account.RefusesMore(held.Len()) {
			held.Free()
			t.err = stream.ErrOverloaded
			return nil, t.err
		}
		var text *buffer.Buf
		if len(t.rest) > 0 {
			text = buffer.From(t.rest)
		}
		// Never more than must come: padding and line breaks only add to it.
		groups := (min(want-held.Len(), maxTextStep) + 2) / 3
		text, t.err = t.Receiver.Recv(text, 4*groups)
		if held == nil {
			held = buffer.Get(text.Len())
		}
		rest, err := decodeGroups(held, text.Bytes())
		t.rest = append(t.rest[:0], rest...)
		text.Free()
		t.account.Decoded(held.Len())
		if err == nil && errors.Is(t.err, io.EOF) && len(t.rest) > 0 {
			err = decode(base64.RawStdEncoding, held, t.rest) // the last padding is optional
		}
		if err != nil {
			t.err = status.Errorf(codes.Internal, "the gRPC-Web text body is not base64: %v", err)
		}
	}
	return held, t.err
}

// decodeGroups appends the whole groups of text to out and returns what is left.
// It overwrites text.
func decodeGroups(out *buffer.Buf, text []byte) ([]byte, error) {
	if bytes.ContainsAny(text, "\r\n") { // as the base64 command writes them
		text = slices.DeleteFunc(text, func(c byte) bool { return c == '\r' || c == '\n' })
	}
	for len(text) >= 4 {
		piece := text[:len(text)&^3]
		if pad := bytes.IndexByte(piece, '='); pad >= 0 {
			piece = piece[:pad&^3+4]
		}
		if err := decode(base64.StdEncoding, out, piece); err != nil {
			return nil, err
		}
		text = text[len(piece):]
	}
	return text, nil
}

func decode(encoding *base64.Encoding, out *buffer.Buf, text []byte) error {
	out.Reserve(encoding.DecodedLen(len(text)))
	n, err := encoding.Decode(out.Spare(), text)
	out.Extend(n)
	return err
}
