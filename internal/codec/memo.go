package codec

import (
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/internal/buffer"
)

// A Memo is a Codec for one message that may have to be sent again. A user's
// codec may give the message's bytes away, so it is asked once and its answer is
// kept until Free. The built-in ones are asked each time. Neither costs a copy.
type Memo struct {
	Codec
	asked   bool
	plain   []byte
	counted mem.BufferSlice
}

// Marshal implements Codec. It must be given the same message every time.
func (m *Memo) Marshal(message any) (*buffer.Buf, error) {
	var err error
	switch c := m.Codec.(type) {
	case userV1:
		if !m.asked {
			m.plain, err = c.codec.Marshal(message)
		}
		m.asked = err == nil
		if m.asked {
			return buffer.From(m.plain), nil
		}
	case userV2:
		if !m.asked {
			m.counted, err = c.codec.Marshal(message)
		}
		m.asked = err == nil
		if m.asked {
			return gather(m.counted), nil
		}
	default:
		return c.Marshal(message)
	}
	return nil, err
}

// Free ends the use of the Memo.
func (m *Memo) Free() {
	if m.asked {
		m.counted.Free()
	}
}
