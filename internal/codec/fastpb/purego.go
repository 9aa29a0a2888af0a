//go:build purego

package fastpb

import (
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/buffer"
)

// Understands reports whether this package does the work for a message's type.
func Understands(proto.Message) bool { return false }

// Marshal is proto.Marshal into a buffer with buffer.Headroom.
func Marshal(m proto.Message) (*buffer.Buf, error) { return marshalStock(m, false) }

// MarshalWithGap is Marshal. It never leaves a gap.
func MarshalWithGap(m proto.Message) (*buffer.Buf, error) { return Marshal(m) }

// MarshalSorted is Marshal with the entries of maps in the order of their keys.
func MarshalSorted(m proto.Message) (*buffer.Buf, error) { return marshalStock(m, true) }

// Unmarshal is proto.Unmarshal. The message never points into data.
func (Options) Unmarshal(data []byte, m proto.Message) (shared bool, err error) {
	return false, proto.Unmarshal(data, m)
}
