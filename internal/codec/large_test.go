package codec

import (
	"bytes"
	"testing"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/fastpb"
	"github.com/godwit/godwit/internal/codec/vtpb"
)

func TestOnlyAFieldThatFillsItsBufferKeepsIt(t *testing.T) {
	const size = 1 << 20
	for _, c := range []struct {
		name         string
		others, room int
		keeps        bool
	}{
		{"alone", 0, 0, true},
		{"with a little more", size / 10, 0, true},
		{"with much more", size / 4, 0, false},
		{"in a roomy buffer", 0, size, false},
	} {
		sent := &vtpb.Node{Data: bytes.Repeat([]byte{1}, size), Text: string(make([]byte, c.others))}
		data := mustMarshal(t, sent)
		owner := buffer.Fit(buffer.From(data), len(data)+c.room)
		got := new(vtpb.Node)
		if err := Decode(Proto, owner.Bytes(), owner, got); err != nil {
			t.Fatal(err)
		}
		clear(owner.Bytes())
		kept := !bytes.Equal(got.GetData(), sent.GetData())
		if want := c.keeps && fastpb.Understands(got); kept != want {
			t.Errorf("%s: the field kept its buffer: %t, want %t", c.name, kept, want)
		}
	}
}

func TestMessageOfManyMegabytesIsEncodedWhole(t *testing.T) {
	sent := new(vtpb.Node)
	for i := range 100 {
		sent.Children = append(sent.Children, &vtpb.Node{Data: bytes.Repeat([]byte{byte(i)}, 200_000)})
	}
	for _, c := range []Codec{Proto, gapped} {
		out, err := c.Marshal(sent)
		if err != nil {
			t.Fatal(err)
		}
		out.Fill()
		if !bytes.Equal(out.Bytes(), mustMarshal(t, sent)) {
			t.Errorf("%T made %d bytes that are not package proto's", c, out.Len())
		}
		out.Free()
	}
}
