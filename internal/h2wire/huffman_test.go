package h2wire

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"golang.org/x/net/http2/hpack"
)

func checkShortCodes(t *testing.T, coded []byte) bool {
	got, ok := decodeShortCodes(coded)
	if !ok {
		return false
	}
	if want, err := hpack.HuffmanDecodeToString(coded); err != nil || got != want || !validValue(got) {
		t.Fatalf("%x gives %q; the reference gives %q, %v", coded, got, want, err)
	}
	return true
}

func TestShortCodesAgreeWithTheReference(t *testing.T) {
	for n := range 1 << 16 {
		checkShortCodes(t, []byte{byte(n)})
		checkShortCodes(t, []byte{byte(n >> 8), byte(n)})
	}
	const usual = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ -._/=:,;"
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		text := make([]byte, r.IntN(maxShortCoded+1))
		for i := range text {
			text[i] = usual[r.IntN(len(usual))]
		}
		if !checkShortCodes(t, hpack.AppendHuffmanString(nil, string(text))) {
			t.Fatalf("%q was left to the reference", text)
		}
	}
	// Zeros are the shortest code, and so the longest text.
	if !checkShortCodes(t, make([]byte, maxShortCoded)) || checkShortCodes(t, make([]byte, maxShortCoded+5)) {
		t.Error("the limit on length is not where it should be")
	}
}

func FuzzShortCodes(f *testing.F) {
	f.Add(hpack.AppendHuffmanString(nil, "4999873u"))
	f.Add([]byte{0x1f, 0xff})
	f.Fuzz(func(t *testing.T, coded []byte) { checkShortCodes(t, coded) })
}

// BenchmarkDecodeChangingHead decodes what grpc-go's encoder writes for calls that each
// have their own deadline and request id.
func BenchmarkDecodeChangingHead(b *testing.B) {
	var wire bytes.Buffer
	r, reference := rand.New(rand.NewPCG(1, 3)), hpack.NewEncoder(&wire)
	blocks := make([][]byte, 1000)
	for i := range blocks {
		wire.Reset()
		for _, f := range [][2]string{
			{":method", "POST"}, {":scheme", "https"}, {":path", "/shop.v1.Orders/List"}, {":authority", "orders"},
			{"content-type", "application/grpc"}, {"user-agent", "grpc-go/1.86.0"}, {"te", "trailers"},
			{"grpc-timeout", fmt.Sprintf("%du", 5_000_000-r.IntN(100_000))}, {"authorization", "Bearer 0123456789"},
			{"x-request-id", fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64())}, {"x-tenant", "acme"}, {"x-region", "north"},
		} {
			if err := reference.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}); err != nil {
				b.Fatal(err)
			}
		}
		blocks[i] = bytes.Clone(wire.Bytes())
	}
	var decoder Decoder
	b.ReportAllocs()
	for i := 0; b.Loop(); i = (i + 1) % len(blocks) {
		if i == 0 {
			decoder = NewDecoder(0, 1<<20)
		}
		if _, err := decoder.Decode(blocks[i]); err != nil {
			b.Fatal(err)
		}
	}
}
