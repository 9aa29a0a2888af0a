//go:build !purego

package codec

import (
	"encoding/binary"
	"math/bits"
)

var hasFastPath = bits.UintSize == 64 && binary.NativeEndian.Uint16([]byte{1, 0}) == 1
