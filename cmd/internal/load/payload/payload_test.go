package payload

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

type fixture struct {
	config config.Config
	types  *schema.Schema
	method protoreflect.MethodDescriptor
}

func newFixture(tb testing.TB, method string) *fixture {
	tb.Helper()
	f := &fixture{config: config.Default()}
	var err error
	if f.types, err = schema.Read(tb.Context(), schema.Sources{Protos: []string{"testdata/kinds.proto"}}); err != nil {
		tb.Fatal(err)
	}
	if f.method, err = f.types.Method("kinds.Kinds/" + method); err != nil {
		tb.Fatal(err)
	}
	return f
}

func (f *fixture) source(data string) (*Source, error) {
	return NewSource(&f.config, &Input{Data: config.Document{Text: data, Origin: "data.json"}}, f.types, f.method)
}

// request returns the messages that request 7 of data sends.
func (f *fixture) request(tb testing.TB, data string) []proto.Message {
	tb.Helper()
	source, err := f.source(data)
	if err != nil {
		tb.Fatalf("%s: %v", data, err)
	}
	request, err := source.NewBuilder().Request(7, "g1c0")
	if err != nil {
		tb.Fatal(err)
	}
	messages := make([]proto.Message, len(request.Messages))
	for i, message := range request.Messages {
		if messages[i], err = source.Codec.Decode(f.method.Input(), message.Bytes()); err != nil {
			tb.Fatal(err)
		}
	}
	return messages
}

func (f *fixture) strict(data string) (proto.Message, error) {
	message := dynamicpb.NewMessage(f.method.Input())
	return message, protojson.UnmarshalOptions{Resolver: f.types}.Unmarshal([]byte(data), message)
}

// same compares through JSON, because an Any holds bytes whose order is free.
func (f *fixture) same(tb testing.TB, data string, got, want proto.Message) {
	tb.Helper()
	format := protojson.MarshalOptions{Resolver: f.types}.Format
	if format(got) != format(want) || len(got.ProtoReflect().GetUnknown()) > 0 {
		tb.Errorf("%s\n gave %s\n want %s", data, format(got), format(want))
	}
}

var standard = []string{
	`{}`,
	`{"double":-1.5e300,"float":123.4567,"int32":-2147483648,"int64":9007199254740993,"uint32":4294967295,"uint64":"18446744073709551615"}`,
	`{"sint32":-3,"sint64":"-9223372036854775808","fixed32":7,"fixed64":8,"sfixed32":-9,"sfixed64":-10,"flag":true}`,
	`{"double":"NaN","float":"-Infinity","int32":1e3,"int64":"12.0","uint32":0,"maybe":0,"right":0}`,
	`{"userName":"é\u00e9\ud83d\ude00\n","raw":"_-8","colour":"DARK","child":null,"double":0}`,
	`{"user_name":"` + strings.Repeat("long ", 4000) + `","child":{"child":{"words":["` + strings.Repeat("x", 200) + `"]}}}`,
	`{"children":[{},{"colour":1}],"numbers":[0,-1,300],"words":[],"raw":"/+8="}`,
	`{"byName":{"a":{"flag":true},"":{}},"byNumber":{"-1":"RED","0":"NONE"},"byFlag":{"true":"AA=="}}`,
	`{"time":"2030-01-02T15:04:05.5Z","span":"-1.5s","mask":"a.b,userName","wrapped":"0","value":null,"object":{"a":[1,null,{"b":"c"}]}}`,
	`{"any":{"int32":1,"@type":"type.googleapis.com/kinds.All","any":{"@type":"x/google.protobuf.Duration","value":"1s"}}}`,
	`{"legacy":{"id":0,"part":{"name":"n"},"loose":[1,2],"[kinds.note]":"x"}}`,
}

func TestEncoderAgreesWithProtoJSON(t *testing.T) {
	f := newFixture(t, "Unary")
	for _, f.config.Codec = range []string{"proto", "json"} {
		for _, data := range standard {
			want, err := f.strict(data)
			if err != nil {
				t.Fatal(err)
			}
			f.same(t, data, f.request(t, data)[0], want)
		}
	}
}

// FuzzEncoder holds that whatever protojson takes means the same here or gets a
// warning, and that whatever is taken here is a valid message.
func FuzzEncoder(f *testing.F) {
	for _, data := range standard {
		if len(data) < 1000 {
			f.Add(data)
		}
	}
	f.Add("{\"any\":{\"@type\":\"\x85/kinds.All\"}}") // a type URL that is not UTF-8
	fx := newFixture(f, "Unary")
	f.Fuzz(func(t *testing.T, data string) {
		n, err := tree.ParseJSON(data)
		if err != nil {
			return
		}
		var warnings []string
		wire, err := (&encoder{types: fx.types, warnings: &warnings}).encode(fx.method.Input(), n)
		if err != nil {
			return
		}
		got, err := (&Codec{Types: fx.types}).Decode(fx.method.Input(), wire)
		if err != nil {
			t.Fatalf("%s gave an invalid message: %v", data, err)
		}
		if want, err := fx.strict(data); err == nil && len(warnings) == 0 {
			fx.same(t, data, got, want)
		}
	})
}

func TestLooseSpellingsAndTemplates(t *testing.T) {
	t.Setenv("GODWIT_TEST_USER", "ada")
	f := newFixture(t, "Unary")
	for data, meaning := range map[string]string{
		`{"flag":"true","colour":"1"}`:                                                       `{"flag":true,"colour":"RED"}`,
		`{"numbers":5,"words":"a","children":{"int32":1}}`:                                   `{"numbers":[5],"words":["a"],"children":[{"int32":1}]}`,
		`{"byNumber":[{"key":1,"value":"RED"}]}`:                                             `{"byNumber":{"1":"RED"}}`,
		`{"span":{"seconds":2},"wrapped":{"value":3}}`:                                       `{"span":"2s","wrapped":3}`,
		"\n  [{\"int32\":1},{\"int32\":2}]":                                                  `{"int32":2}`,
		" \n":                                                                                `{}`,
		`{"int64":"{{.RequestNumber}}","left":"{{.WorkerID}}"}`:                              `{"int64":7,"left":"g1c0"}`,
		`{"int64":{{.RequestNumber}},"flag":{{not .IsClientStreaming}}}`:                     `{"int64":7,"flag":true}`,
		`{"left":"{{.FullyQualifiedName}} {{.ServiceName}} {{.MethodName}} {{.InputName}}"}`: `{"left":"kinds.Kinds.Unary Kinds Unary All"}`,
		"{\"left\":\"{{env `GODWIT_TEST_USER` | upper}}\"}":                                  `{"left":"ADA"}`,
		`{"left":"{{env \"GODWIT_TEST_USER\"}}"}`:                                            `{"left":"ada"}`,
		`[{"left":"{{$x := 5}}"},{"int32":"{{$x}}"}]`:                                        `{"int32":5}`,
		`{"int32":"{{randomInt 4 5}}","int64":"{{randomInt -5 0}}"}`:                         `{"int32":4}`,
	} {
		want, err := f.strict(meaning)
		if err != nil {
			t.Fatal(err)
		}
		f.same(t, data, f.request(t, data)[0], want)
	}
}

func TestRandomAndTimeVariables(t *testing.T) {
	f := newFixture(t, "Upload")
	messages := f.request(t, `[{"left":"{{.UUID}} {{newUUID}} {{randomString 33}} {{randomString 0}} {{.Timestamp}} {{.TimestampUnix}} {{.TimestampUnixMilli}} {{.TimestampUnixNano}}"},{"left":"{{.UUID}}"}]`)
	left := func(i int) string {
		return messages[i].ProtoReflect().Get(f.method.Input().Fields().ByName("left")).String()
	}
	const uuid = `([0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12})`
	m := regexp.MustCompile(`^` + uuid + ` ` + uuid + ` [[:alnum:]]{33} [[:alnum:]]{2,16} \d{4}-\S+ (\d{10}) (\d{13}) (\d{19})$`).FindStringSubmatch(left(0))
	if m == nil || m[1] != left(1) || m[1] == m[2] || !strings.HasPrefix(m[5], m[4]) || !strings.HasPrefix(m[4], m[3]) {
		t.Errorf("rendered %q and %q", left(0), left(1))
	}
}

func TestErrorsNameTheFileLineAndField(t *testing.T) {
	f := newFixture(t, "Unary")
	for data, want := range map[string]string{
		"{\"children\":[{},\n{\"int32\":\"x\"}]}": `data.json:2: field children[1].int32: "x" is not a valid int32`,
		"[{},\n\n{\"uint32\":-1}]":                `data.json:3: field uint32: -1 is not a valid uint32`,
		`{"int32":1.5}`:                           `1.5 is not a valid int32`,
		`{"int64":1e999999999}`:                   `is not a valid int64`,
		`{"float":"big"}`:                         `is not a valid float`,
		`{"byName":{"k":{"colour":"REDD"}}}`:      `field byName["k"].colour: "REDD" is not a value of kinds.Colour; did you mean "RED"?`,
		`{"any":{"int32":1}}`:                     `field any: an Any needs its type, as in {"@type": `,
		`{"any":{"@type":"x/no.Such"}}`:           `the type "x/no.Such" is not in the schema`,
		`{"userName":5}`:                          `expected a string in quotes`,
		`{"raw":"hello world"}`:                   `expected bytes in base64`,
		`{"time":"yesterday"}`:                    `field time: "yesterday" is not a google.protobuf.Timestamp, such as`,
		`{"legacy":{}}`:                           `field legacy: the required field "id" is missing`,
		"{\n\"flag\":true,\n}":                    `data.json:3:1: invalid JSON: remove the comma`,
		"{}\n{}":                                  `data.json:2:1: invalid JSON: found '{'`,
		"[{},\n{\"left\":\"{{nope}}\"}]":          `data.json:2: template: function "nope" not defined`,
		"[{},\n{\"left\":\"{{randomInt 5 5}}\"}]": `data.json:2: template: at <randomInt 5 5>`,
		"{\n\"left\":{{.WorkerID}}}":              `data.json:2:8: invalid JSON: found 'g', expected a value, after rendering`,
	} {
		_, err := f.source(data)
		loadtest.WantError(t, err, want)
	}
}

func TestBinaryInput(t *testing.T) {
	md := newFixture(t, "Unary").method.Input()
	one, two := []byte{0x18, 1}, []byte{0x18, 2}
	for want, raw := range map[string][]byte{
		"[1801]":       one,
		"[1801  1802]": protowire.AppendBytes(protowire.AppendBytes(protowire.AppendBytes(nil, one), nil), two),
	} {
		if got, err := splitBinary("in.bin", raw, md); err != nil || fmt.Sprintf("%x", got) != want {
			t.Errorf("%x gave %x, %v; want %s", raw, got, err, want)
		}
	}
	_, err := splitBinary("in.bin", []byte(`{"a":1}`), md)
	loadtest.WantError(t, err, "in.bin: neither one kinds.All")
}

func FuzzBinary(f *testing.F) {
	f.Add([]byte{2, 0x18, 1, 0})
	md := newFixture(f, "Unary").method.Input()
	f.Fuzz(func(t *testing.T, raw []byte) {
		messages, _ := splitBinary("in.bin", raw, md)
		for _, message := range messages {
			if _, err := check(message, md); err != nil {
				t.Fatalf("%x gave the invalid message %x", raw, message)
			}
		}
	})
}

func TestInputPrecedence(t *testing.T) {
	c := config.Default()
	c.Metadata.Text, c.MetadataFile = "flag", loadtest.File(t, "md.json", "file")
	for _, step := range []struct {
		set  func()
		want string
	}{
		{func() { c.Data.Text = "flag" }, "flag"},
		{func() { c.Data.Text = "@" }, "stdin"},
		{func() { c.DataFile = loadtest.File(t, "data", "\ufeffdata-file") }, "data-file"},
		{func() { c.Binary = true }, "stdin"},
		{func() { c.BinaryFile = loadtest.File(t, "bin", "binary-file") }, "binary-file"},
	} {
		step.set()
		in, err := ReadInput(&c, strings.NewReader("stdin"))
		if err != nil || in.Data.Text+string(in.Binary) != step.want || in.IsBinary != c.Binary || in.Metadata.Text != "file" {
			t.Errorf("got %+v, %v; want %s", in, err, step.want)
		}
	}
}

func BenchmarkTemplatedRequest(b *testing.B) {
	f := newFixture(b, "Unary")
	const data = `{"int64":"{{.RequestNumber}}","userName":"{{randomString 16}}","double":1.5,"flag":true,"children":[{"int32":1},{}],"numbers":[1,2,3]}`
	source, err := f.source(data)
	if err != nil {
		b.Fatal(err)
	}
	builder := source.NewBuilder()
	b.Run("encoder", func(b *testing.B) {
		for b.Loop() {
			if _, err := builder.Request(1, "g0c0"); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("protojson", func(b *testing.B) {
		for b.Loop() {
			err := source.data.whole.Render(&builder.rendered, &builder.variables)
			message, parseErr := f.strict(builder.rendered.String())
			if _, marshalErr := proto.Marshal(message); err != nil || parseErr != nil || marshalErr != nil {
				b.Fatal(err, parseErr, marshalErr)
			}
		}
	})
}
