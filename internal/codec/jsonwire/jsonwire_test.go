package jsonwire

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

//go:generate protoc -I testdata --descriptor_set_out=testdata/kinds.protoset kinds.proto

var schema = sync.OnceValue(func() protoreflect.MessageDescriptors {
	data, err := os.ReadFile("testdata/kinds.protoset")
	if err != nil {
		panic(err)
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil {
		panic(err)
	}
	// The well-known types are the ones linked into this test.
	file, err := protodesc.NewFile(set.File[0], protoregistry.GlobalFiles)
	if err != nil {
		panic(err)
	}
	return file.Messages()
})

var kindsPlan = sync.OnceValue(func() *Plan { return compile(schema().ByName("Kinds")) })

func newKinds() *dynamicpb.Message { return dynamicpb.NewMessage(schema().ByName("Kinds")) }

// usual holds texts that must be translated, and not left to protojson.
var usual = []string{
	`{}`,
	" {\n\t\"text\" : \"é😀\\u00e9\\ud83d\\ude00\\ufffd\\u0001\\n\\\"\\\\\\/\" , \"child\" : { } }\r\n",
	`{"f64":-0,"f32":1.5e-7,"i32":-2147483648,"i64":"-9223372036854775808","u32":4294967295,"u64":"18446744073709551615"}`,
	`{"f64":"1E+21","f32":0.000001,"s32":-3,"s64":-4,"x32":"5","x64":6,"y32":-7,"y64":"-8","yes":true,"data":"+/8="}`,
	`{"late_number":"a","pickNumber":0,"pick_kinds":null,"maybeNumber":0,"maybeData":"","i32":0,"yes":false,"texts":null}`,
	`{"colour":"CRIMSON","colours":["BELOW",7,0],"floats":[1,2.5],"loose":["1",-1],"texts":["","a"],"children":[{},{"i32":1}]}`,
	`{"byText":{"b":{"i32":1},"":{}},"byI32":{"10":"a","-1":"","9":"b"},"byX64":{"1":"RED"},"byTruth":{"true":"1.5s","false":"0s"}}`,
	`{"time":"2020-02-03T04:05:06.007Z","empty":{},"mask":"aB,c","boxes":["1", 2 ],"any":{"@type":"x/google.protobuf.Duration","value":"1s"}}`,
	`{"child":{"child":{"text":"` + strings.Repeat("long", 40) + `"}}}`,
}

// odd holds texts that are wrong, or right in a rare way.
var odd = []string{
	``, `{`, `{}{}`, `[]`, `null`, `{,}`, `{"i32":1,}`, `{"i32" 1}`, `{"i32":1 "u32":1}`, `{"texts":["a",]}`, `{"texts":[null]}`,
	`{"i32":01}`, `{"i32":+1}`, `{"i32":1.0}`, `{"i32":1e2}`, `{"i32":" 1"}`, `{"i32":"1 "}`, `{"i32":2147483648}`, `{"u32":-1}`, `{"i32":""}`,
	`{"f32":1e39}`, `{"f64":1.}`, `{"f64":.1}`, `{"f64":-}`, `{"f64":"NaN"}`, `{"f64":"-Infinity"}`, `{"f64":Inf}`, `{"f64":0x1}`,
	`{"yes":"true"}`, `{"yes":truer}`, `{"yes":1}`, `{"i32":nullx}`, `{"colour":"PINK"}`, `{"colour":"1"}`,
	`{"text":"\ud83d"}`, `{"text":"\ud83d\u0041"}`, `{"text":"\x"}`, `{"text":"\u+123"}`, "{\"text\":\"\xff\"}", "{\"text\":\"\n\"}",
	`{"data":"-_8"}`, `{"data":"YQ"}`, "{\"data\":\"YQ\r\n\r\n==\"}", `{"data":"YQ==\"}`, `{"data":"\/\/\/\/"}`,
	`{"i32":null,"i32":1}`, `{"maybeNumber":1,"maybe_number":1}`, `{"pickNumber":1,"pickKinds":{}}`, `{"newer":[1,{}]}`, `{"od\"d":""}`,
	`{"byI32":{"1":"","1":""}}`, `{"byI32":{"0":"","-0":""}}`, `{"byI32":{"01":""}}`, `{"byI32":{1:""}}`, `{"byText":{"a":{},"\u0061":{}}}`,
	`{"byText":{"a":null}}`, `{"time":"noon"}`, `{"time":}`, `{"boxes":[null]}`, `{"any":{"@type":"x/absent"}}`,
	strings.Repeat(`{"child":`, 2*maxDepth) + `{}` + strings.Repeat(`}`, 2*maxDepth),
}

// checkText compares both directions with protojson, and reports whether neither
// was left to it.
func checkText(t *testing.T, text []byte) bool {
	t.Helper()
	want, got := newKinds(), newKinds()
	err := protojson.Unmarshal(text, want) // Nothing unknown is translated, so a strict codec can use it too.
	wire, ok := kindsPlan().AppendWire(nil, text)
	if ok && (err != nil || proto.Unmarshal(wire, got) != nil || !bytes.Equal(encode(t, got), encode(t, want))) {
		t.Fatalf("%s:\n got %v\nwant %v, %v", text, got, want, err)
	}
	return err == nil && checkMessage(t, want) && ok
}

func encode(t *testing.T, m proto.Message) []byte {
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

func checkMessage(t *testing.T, m proto.Message) (translated bool) {
	t.Helper()
	compact := func(text []byte) string {
		var out bytes.Buffer
		if err := json.Compact(&out, text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return out.String()
	}
	for choices := range 8 {
		style := Style{ProtoNames: choices&1 != 0, Defaults: choices&2 != 0, EnumNumbers: choices&4 != 0}
		got, ok := kindsPlan().AppendJSON(nil, encode(t, m), style)
		if !ok {
			return false
		}
		want, err := style.Protojson().Marshal(m)
		if err != nil || compact(got) != compact(want) {
			t.Fatalf("\n got %s\nwant %s, %v", got, want, err)
		}
	}
	return true
}

func TestUsualJSONIsTranslated(t *testing.T) {
	for _, text := range usual {
		if !checkText(t, []byte(text)) {
			t.Errorf("%s was left to protojson", text)
		}
	}
}

func TestDamagedJSONIsNeverMisread(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = "{}[]\",:\\-+.0019eEu \nn\xc3"
	for _, text := range usual {
		for range 300 {
			at := random.IntN(len(text))
			insert := string(alphabet[random.IntN(len(alphabet))])[:random.IntN(2)]
			checkText(t, []byte(text[:at]+insert+text[at+random.IntN(2):]))
		}
	}
}

func TestFloatsAreWrittenAsProtojsonWritesThem(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	values := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e-6, 1e-7, 1e-10, 1e20, 1e21, math.MaxFloat64, math.SmallestNonzeroFloat64}
	for range 300 {
		values = append(values, random.NormFloat64()*math.Pow10(random.IntN(60)-30))
	}
	for _, v := range values {
		m := newKinds()
		m.Set(m.Descriptor().Fields().ByName("f64"), protoreflect.ValueOfFloat64(v))
		m.Set(m.Descriptor().Fields().ByName("f32"), protoreflect.ValueOfFloat32(float32(v)))
		if !checkMessage(t, m) {
			t.Errorf("%v was left to protojson", v)
		}
	}
}

func TestTimestampsAreReadAndWrittenAsByProtojson(t *testing.T) {
	times := []string{
		"0000-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999999999Z", "1970-01-01T00:00:00Z", "1969-12-31T23:59:59.5Z",
		"2020-01-02T3:04:05.1234567891Z", "2020-01-02T03:04:05,1Z", "2020-01-02T03:04:05.Z", "2020-01-02T03:04:05+01:00", "2020-02-30T00:00:00Z",
	}
	for digits := range 11 {
		times = append(times, "2020-01-02T03:04:05."+strings.Repeat("0", digits)+"1Z", "2020-01-02T03:04:05.1"+strings.Repeat("0", digits)+"Z")
	}
	for _, text := range times {
		checkText(t, []byte(`{"time":"`+text+`"}`))
	}
	for _, invalid := range []*timestamppb.Timestamp{{Seconds: maxSeconds + 1}, {Seconds: minSeconds - 1}, {Nanos: -1}, {Nanos: 1e9}} {
		if new(encoder).timestamp(encode(t, invalid)) {
			t.Errorf("%v was written", invalid)
		}
	}
}

func TestSomeTypesHaveNoPlan(t *testing.T) {
	if compile(schema().ByName("Loose")) != nil {
		t.Error("a type that holds a google.protobuf.Value has a plan")
	}
	if For(new(timestamppb.Timestamp).ProtoReflect().Descriptor()) != nil {
		t.Error("a well-known type has a plan")
	}
	if For(schema().ByName("Kinds")) != nil {
		t.Error("the plan of a type that is not linked was kept")
	}
}

func FuzzAgreesWithProtojson(f *testing.F) {
	for _, text := range append(usual, odd...) {
		f.Add([]byte(text))
	}
	f.Add([]byte("\x1a\x01a\xf8\x7f\x01\xaa\x01\x00")) // a known number of the wrong type, and an unknown one
	f.Fuzz(func(t *testing.T, data []byte) {
		checkText(t, data)
		if text, ok := kindsPlan().AppendJSON(nil, data, Style{}); ok && !json.Valid(text) {
			t.Errorf("wrote %s", text)
		}
		if m := newKinds(); proto.Unmarshal(data, m) == nil {
			checkMessage(t, m)
		}
	})
}
