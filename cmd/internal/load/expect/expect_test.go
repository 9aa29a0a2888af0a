package expect

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// kinds returns a step whose reply has a field of every kind, and a function
// that encodes such a message from a template.
func kinds(t *testing.T, codec string) (Step, func(data string, vars *Vars) []byte) {
	t.Helper()
	types, err := schema.Read(t.Context(), schema.Sources{Protos: []string{"../payload/testdata/kinds.proto"}})
	if err != nil {
		t.Fatal(err)
	}
	method, err := types.Method("kinds.Kinds/Unary")
	if err != nil {
		t.Fatal(err)
	}
	encode := func(data string, vars *Vars) []byte {
		t.Helper()
		source, err := payload.NewSource(&config.Config{Codec: codec}, &payload.Input{Data: config.Document{Text: data}}, types, method)
		if err != nil {
			t.Fatal(err)
		}
		builder := source.NewBuilder()
		builder.SetScope(nil, vars.Plain())
		request, err := builder.Request(0, "")
		if err != nil {
			t.Fatalf("%s: %v", data, err)
		}
		return request.Messages[0].Bytes()
	}
	return Step{Method: method, Codec: &payload.Codec{JSON: codec == "json", Types: types}}, encode
}

func judge(t *testing.T, step Step, reply []byte, vars *Vars) *Verdict {
	t.Helper()
	checks, err := new(Scope).Compile(step)
	if err != nil {
		t.Fatal(err)
	}
	checker := checks.NewChecker()
	checker.Begin(Call{Vars: vars})
	checker.Message(reply)
	return checker.End(nil)
}

func TestWhateverIsSavedCanBeSentBack(t *testing.T) {
	fields, err := tree.ParseJSON(`{"double":1e-7,"float":0.1,"int64":"-9007199254740993","uint64":"18446744073709551615",
		"flag":true,"user_name":"a\"\n","raw":"/wA=","colour":"DARK","child":{"left":"x","int64":"9007199254740993"},
		"children":[{"numbers":[1]},{}],"numbers":[-1,2],"words":["a","b"],"by_name":{"k":{"flag":true}},"by_number":{"3":"RED"},
		"by_flag":{"true":"AQ=="},"time":"2030-01-02T15:04:05.123456789Z","span":"-86400000.000000001s","mask":"a.b,camelCase",
		"object":{"a":[1,null,{"b":"c"}]},"value":[1,"x"],"wrapped":"7"}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, codec := range []string{"proto", "json"} {
		step, encode := kinds(t, codec)
		for _, field := range fields.Kids {
			var vars Vars
			step.Save = []config.Save{{Name: "v", Expression: "reply." + field.Key}}
			reply := encode(fmt.Sprintf(`{%q:%s}`, field.Key, field.JSON()), &vars)
			if failures := judge(t, step, reply, &vars).Failures; len(failures) > 0 {
				t.Errorf("%s: %+v", field.Key, failures)
				continue
			}
			want, _ := step.Codec.Decode(step.Method.Output(), reply)
			got, err := step.Codec.Decode(step.Method.Input(), encode(fmt.Sprintf(`{%q:"{{.Vars.v}}"}`, field.Key), &vars))
			if err != nil || !proto.Equal(got, want) {
				t.Errorf("%s, %s: sent %v, want %v; %v", codec, field.Key, got, want, err)
			}
		}
	}
}

func TestExpressionsKnowTheSchema(t *testing.T) {
	step, encode := kinds(t, "proto")
	step.Expect = []string{
		"reply.colour == Colour.RED && reply.colour == kinds.Colour.RED", "has(reply.child) && !has(reply.maybe)",
		"reply.time > timestamp('2030-01-01T00:00:00Z')", "reply.any.user_name == 'in'", "reply.uint32 > 1 && reply.uint32 == 2 && reply.double != 1",
	}
	reply := encode(`{"colour":"RED","child":{},"time":"2030-01-02T00:00:00Z","uint32":2,
		"any":{"@type":"type.googleapis.com/kinds.All","user_name":"in"}}`, new(Vars))
	if verdict := judge(t, step, reply, new(Vars)); len(verdict.Failures) > 0 || verdict.Checked != 0b11111 {
		t.Errorf("%+v", verdict)
	}
	loadtest.WantText(t, judge(t, step, []byte{0xff}, new(Vars)).Failures[0].Reason, "the message is not a kinds.All")
}

// Every number of a Struct is a double, and so is an ID that it holds.
func TestSavedDoublesAreSpeltAsInJSON(t *testing.T) {
	step, encode := kinds(t, "proto")
	for expression, want := range map[string]string{
		"reply.object.id": "1234567", "0.25": "0.25", "1e21": "1e+21",
		"-1.0/0.0": "-Infinity", "[1.0/0.0, 0.0/0.0]": `["Infinity","NaN"]`,
	} {
		var vars Vars
		step.Save = []config.Save{{Name: "v", Expression: expression}}
		judge(t, step, encode(`{"object":{"id":1234567}}`, &vars), &vars)
		sent, err := step.Codec.Decode(step.Method.Input(), encode(`{"user_name":"id={{.Vars.v}}"}`, &vars))
		if err != nil {
			t.Fatal(err)
		}
		if got := sent.ProtoReflect().Get(step.Method.Input().Fields().ByName("user_name")).String(); got != "id="+want {
			t.Errorf("%s was sent as %s", expression, got)
		}
	}
}
