package messages

import (
	"math"
	"sync/atomic"
	"testing"

	vtcodec "github.com/planetscale/vtprotobuf/codec/grpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/godwit/godwit/internal/codec/vtpb"
	"github.com/godwit/godwit/internal/test/pairs"
)

// Some releases of vtprotobuf get each of the first three wrong.

func TestOneofWithoutAValueKeepsItsCase(t *testing.T) {
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		chosen := func(*vtpb.Node) *vtpb.Node { return &vtpb.Node{Choice: &vtpb.Node_ChosenNode{}} }
		reply := call(t, p.Connect(t, answering(chosen)), new(vtpb.Node))
		if _, ok := reply.GetChoice().(*vtpb.Node_ChosenNode); !ok {
			t.Errorf("the oneof arrived as %v", reply.GetChoice())
		}
	})
}

func TestNegativeZeroKeepsItsSign(t *testing.T) {
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		zero := math.Copysign(0, -1)
		reply := call(t, p.Connect(t, answering(same)), &vtpb.Node{Real: zero, ShortReal: float32(zero)})
		if !math.Signbit(reply.GetReal()) || !math.Signbit(float64(reply.GetShortReal())) {
			t.Errorf("-0 arrived as %v and %v", reply.GetReal(), reply.GetShortReal())
		}
	})
}

func TestPartsOfAMessageAreMerged(t *testing.T) {
	var parts []byte
	for _, part := range []*vtpb.Node{{Signed: 7}, {Text: "denied"}} {
		var err error
		parts, err = proto.MarshalOptions{}.MarshalAppend(parts, &vtpb.Node{Child: part})
		if err != nil {
			t.Fatal(err)
		}
	}
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		raw := new(emptypb.Empty)
		raw.ProtoReflect().SetUnknown(parts)
		reply := call(t, p.Connect(t, answering(same)), raw)
		if !proto.Equal(reply.GetChild(), &vtpb.Node{Signed: 7, Text: "denied"}) {
			t.Errorf("the handler saw %v", reply.GetChild())
		}
	})
}

// countedCodec is vtprotobuf's codec under a name of its own.
type countedCodec struct{ vtcodec.Codec }

var vtDecodings atomic.Int64

func init() { encoding.RegisterCodec(countedCodec{}) }

func (countedCodec) Name() string { return "vt" }

func (c countedCodec) Unmarshal(data []byte, m any) error {
	vtDecodings.Add(1)
	return c.Codec.Unmarshal(data, m)
}

func TestRegisteredVTProtobufCodecIsUsed(t *testing.T) {
	for _, p := range pairs.All() {
		if p.Name == "Twirp" {
			continue // It has only protobuf and JSON.
		}
		before := vtDecodings.Load()
		request := &vtpb.Node{Text: "by vtprotobuf", Data: make([]byte, 200<<10)}
		reply := call(t, p.Connect(t, answering(same)), request, grpc.CallContentSubtype("vt"))
		if used := vtDecodings.Load() - before; used != 2 || !proto.Equal(reply, request) {
			t.Errorf("%s: the codec decoded %d messages, and the reply has %d bytes", p.Name, used, proto.Size(reply))
		}
	}
}
