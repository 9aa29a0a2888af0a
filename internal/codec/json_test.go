package codec_test

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/codec/jsonwire"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/flexpb"
)

var badJSON = []struct{ text, want string }{
	{`{"msg":{"int32Field":"many"}}`, `field "msg.int32Field"`},
	{`{"msg":5}`, `field "msg"`},
	{`{"msg":{"stringField":"é😀","msg_field":[]}}`, `field "msg.msg_field"`},
	{"{\n\"msg\": {\n\"repeatedMsgField\": [{}, {\"boolField\": true}, 7]}}", `field "msg.repeatedMsgField[2]"`},
	{`{"msg":{"repeatedMsgField":[{},{"boolField":tru}]}}`, `field "msg.repeatedMsgField[1].boolField"`},
	{`{"other":{"a":[1]},"msg":{},"msg":{}}`, `field "msg"`},
	{`{"msg":`, "unexpected EOF"},
	{``, "empty"},
	{`{"msg":{"int32Field":"` + strings.Repeat("é", 100_000) + `"}}`, `field "msg.int32Field"`},
	{`{"msg":` + strings.Repeat(`{"msgField":`, codec.MaxJSONDepth), "recursion depth"},
	{`{"unknown":` + strings.Repeat(`[`, 2*codec.MaxJSONDepth), "recursion depth"},
}

func TestJSONErrorsNameTheCause(t *testing.T) {
	for _, c := range badJSON {
		err := codec.JSON.Unmarshal([]byte(c.text), new(flexpb.FlexRequest))
		if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 1000 {
			t.Errorf("%.60s: got %.1100v, want a short error with %s", c.text, err, c.want)
		}
	}
}

func FuzzJSONErrors(f *testing.F) {
	for _, c := range badJSON[:8] {
		f.Add([]byte(c.text))
	}
	f.Add([]byte(`{"msg":{"int32Field":"(line 99:99)"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := codec.JSON.Unmarshal(data, new(flexpb.FlexRequest)); err != nil && len(err.Error()) > 4000 {
			t.Errorf("%d bytes of JSON gave an error of %d", len(data), len(err.Error()))
		}
	})
}

func TestJSONOfGeneratedMessagesIsProtojsons(t *testing.T) {
	for _, m := range []proto.Message{
		demo.ComplexRequest(), (*flexpb.FlexRequest)(nil), structpb.NewStringValue("plain"),
		&flexpb.ComplexType{RepeatedMsgField: []*flexpb.ComplexType{nil}, StringField: strings.Repeat("\x01", 5000)},
		&errdetails.ErrorInfo{Metadata: map[string]string{"b": "2", "a": "1", "c": ""}},
		&errdetails.RetryInfo{RetryDelay: &durationpb.Duration{Seconds: 3}},
	} {
		for c, options := range map[codec.Codec]protojson.MarshalOptions{codec.JSON: {}, codec.NewJSON(codec.JSONOptions{Style: jsonwire.Style{ProtoNames: true, Defaults: true}}): {UseProtoNames: true, EmitUnpopulated: true}} {
			out, err := c.Marshal(m)
			text, _ := options.Marshal(m)
			if err != nil || strings.ReplaceAll(string(out.Bytes()), " ", "") != strings.ReplaceAll(string(text), " ", "") {
				t.Fatalf("got %.600s, %v; want %.600s", out.Bytes(), err, text)
			}
			got, want := m.ProtoReflect().New().Interface(), m.ProtoReflect().New().Interface()
			if err := errors.Join(c.Unmarshal(text, got), protojson.Unmarshal(text, want)); err != nil || !proto.Equal(got, want) {
				t.Errorf("%.600s: got %v, %v", text, got, err)
			}
		}
	}
	if _, err := codec.JSON.Marshal(&flexpb.ComplexType{StringField: "\xff"}); err == nil {
		t.Error("a string that is not UTF-8 was written")
	}
}

// BenchmarkJSON reads and writes the complex message.
func BenchmarkJSON(b *testing.B) {
	text, _ := protojson.Marshal(demo.ComplexRequest())
	run := func(name string, echo func(*flexpb.FlexRequest) error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := echo(new(flexpb.FlexRequest)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("codec", func(m *flexpb.FlexRequest) error {
		readErr := codec.JSON.Unmarshal(text, m)
		out, err := codec.JSON.Marshal(m)
		out.Free()
		return errors.Join(readErr, err)
	})
	run("protojson", func(m *flexpb.FlexRequest) error {
		readErr := protojson.Unmarshal(text, m)
		_, err := protojson.Marshal(m)
		return errors.Join(readErr, err)
	})
}
