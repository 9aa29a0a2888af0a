package fastpb

import (
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/buffer"
)

// marshalStock has package proto encode a message.
func marshalStock(m proto.Message, sorted bool) (*buffer.Buf, error) {
	options := proto.MarshalOptions{Deterministic: sorted}
	out := buffer.Get(options.Size(m))
	room := out.Spare()
	options.UseCachedSize = true
	data, err := options.MarshalAppend(room[:0], m)
	switch {
	case err != nil:
		out.Free()
		return nil, err
	case len(data) > len(room): // The message grew after Size, and data was moved.
		out.Append(data)
	default:
		out.Extend(len(data))
	}
	return out, nil
}
