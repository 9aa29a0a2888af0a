package codec

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/codec/vtpb"
)

func fullNode() *vtpb.Node {
	return &vtpb.Node{
		Text: "héllo", Data: []byte{0xff}, Child: &vtpb.Node{Flag: true}, Children: []*vtpb.Node{{}, {Text: "b"}},
		Texts: []string{"", "c"}, Nodes: map[string]*vtpb.Node{"k": {Signed: -1}}, Names: map[int32]string{-3: "n"},
		Blobs: map[bool][]byte{true: {1}}, Choice: &vtpb.Node_ChosenNode{ChosenNode: &vtpb.Node{Fixed: 1}},
		Maybe: proto.Int32(0), Colour: 7, Real: math.Pi, ShortReal: 1, LongSigned: math.MinInt64,
		Numbers: []int64{-1, 300}, Flags: []bool{true, false}, Fixeds: []int64{5}, Signeds: []int32{math.MinInt32},
	}
}

func mustMarshal(t testing.TB, m proto.Message) []byte {
	t.Helper()
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func nested(depth int) (data []byte) {
	for range depth {
		data = protowire.AppendBytes([]byte{0x1a}, data)
	}
	return data
}

// Whatever the bytes, and whatever the message held, the codec's answer is
// package proto's.
func FuzzProtoAgreesWithPackageProto(f *testing.F) {
	full := mustMarshal(f, fullNode())
	f.Add(full)
	f.Add(bytes.Repeat(full, 2))
	f.Add([]byte("\x0a\x01\xff"))
	f.Add([]byte("\x32\x03\x0a\x01k"))
	f.Add([]byte("\xf8\x07\x01\x7b\x7c"))
	f.Add(nested(100))
	f.Fuzz(func(t *testing.T, data []byte) {
		want := new(vtpb.Node)
		wantErr := proto.Unmarshal(data, want)
		for _, c := range []Codec{Proto, Batched(Proto), Recycling(Proto), Recycling(Batched(Proto))} {
			got, scratch := fullNode(), bytes.Clone(data)
			if err := c.Unmarshal(scratch, got); (err == nil) != (wantErr == nil) {
				t.Fatalf("error %v, want %v", err, wantErr)
			} else if err != nil {
				continue
			}
			clear(scratch) // the message may keep none of it
			if !proto.Equal(got, want) {
				t.Fatalf("decoded %v, want %v", got, want)
			}
			out, err := c.Marshal(got)
			if err != nil {
				t.Fatal(err)
			}
			if err := proto.Unmarshal(out.Bytes(), got); err != nil || !proto.Equal(got, want) {
				t.Fatalf("encoded %v (%v), want %v", got, err, want)
			}
			out.Free()
		}
	})
}

func TestVTProtobufLosesNoCheck(t *testing.T) {
	if blob := (&vtpb.Blob{Data: []byte("old")}); Recycling(Proto).Unmarshal(nil, blob) != nil || blob.Data != nil {
		t.Errorf("a reused message has a field that was not sent: %v", blob)
	}
	if err := Proto.Unmarshal(nested(protowire.DefaultRecursionLimit+1), new(vtpb.Node)); err == nil || !strings.Contains(err.Error(), "depth") {
		t.Errorf("too deep a message gives %v", err)
	}
	if _, err := Proto.Marshal(&vtpb.Node{Child: &vtpb.Node{Text: "\xff"}}); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("a string that is not UTF-8 gives %v", err)
	}
}
