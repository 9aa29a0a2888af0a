package buffer

import (
	"bytes"
	"testing"
)

// However much is cut before the rest is filled, the bytes are the same.
func TestGapReadsAsItsSource(t *testing.T) {
	const whole = "prefix, head, THE SOURCE, tail"
	for step := 1; step <= len(whole); step++ {
		for cuts := range len(whole) {
			b := From([]byte("head, ??????????, tail"))
			b.SetGap(len("head, "), []byte("THE SOURCE"))
			copy(b.Prepend(len("prefix, ")), "prefix, ")
			var got []byte
			for range cuts {
				got = append(got, b.Cut(step)...)
			}
			b.Fill()
			if got = append(got, b.Bytes()...); string(got) != whole || b.HasGap() {
				t.Fatalf("%d cuts of %d give %q", cuts, step, got)
			}
			b.Free()
		}
	}
}

func TestDisownedMemoryIsNeverUsedAgain(t *testing.T) {
	ones := bytes.Repeat([]byte{1}, MinFitted)
	b := Fit(From(ones), MinFitted)
	kept := b.Bytes()
	b.Disown()
	b.Free()
	for range 10 {
		Fit(From(make([]byte, MinFitted)), MinFitted).Free()
	}
	if !bytes.Equal(kept, ones) {
		t.Error("the kept bytes changed")
	}
}
