package h2wire

import (
	"strings"

	"golang.org/x/net/http2/hpack"
)

// Clients that code every string, as grpc-go and nghttp2 do, send a coded deadline,
// request id and trace with each call. Those consist of letters, digits and common
// punctuation, whose codes have at most eight bits, so one small table decodes them
// (BenchmarkDecodeChangingHead). Package hpack decodes every other string.

// A shortCode is a symbol whose code has at most eight bits. All are printable ASCII.
type shortCode struct {
	symbol byte
	bits   uint8 // zero where a longer code begins
}

// shortCodes gives the code with which each byte begins (RFC 7541, appendix B).
var shortCodes = func() (codes [256]shortCode) {
	for symbol := byte(' '); symbol <= '~'; symbol++ {
		// Eight copies of a code take as many bytes as it has bits.
		coded := hpack.AppendHuffmanString(nil, strings.Repeat(string(rune(symbol)), 8))
		bits := len(coded)
		if bits > 8 {
			continue
		}
		spare := 8 - bits
		for rest := range 1 << spare {
			codes[int(coded[0])>>spare<<spare|rest] = shortCode{symbol, uint8(bits)}
		}
	}
	return codes
}()

// maxShortCoded is the longest input that decodeShortCodes takes.
const maxShortCoded = 80

// decodeShortCodes decodes a valid string of short codes. It reports false for any other.
func decodeShortCodes(coded []byte) (string, bool) {
	if len(coded) > maxShortCoded {
		return "", false
	}
	var (
		text   [maxShortCoded * 8 / 5]byte // No code is shorter than five bits.
		n      int
		window uint64 // Its lowest bits have not been decoded.
		unread uint8  // It has this many of them.
	)
	for _, b := range coded {
		window = window<<8 | uint64(b)
		for unread += 8; unread >= 8; n++ {
			code := shortCodes[byte(window>>(unread-8))]
			if code.bits == 0 {
				return "", false
			}
			text[n] = code.symbol
			unread -= code.bits
		}
	}
	// Up to seven bits are left: at most one code, and then ones as padding.
	if code := shortCodes[byte(window<<(8-unread))]; code.bits != 0 && code.bits <= unread {
		text[n] = code.symbol
		n++
		unread -= code.bits
	}
	if padding := uint64(1)<<unread - 1; window&padding != padding {
		return "", false
	}
	return string(text[:n]), true
}
