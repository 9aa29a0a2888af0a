package payload

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

// within returns content as field number of a message.
func within(number protowire.Number, content ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(content, "")))
}

const (
	flagSet      = "\x68\x01"
	unknownSeven = "\x98\x06\x07" // field 99
)

var faultyReplies = []struct {
	wire, want, warning string
	misfit              bool
}{
	{flagSet, `{"flag":true}`, "", false},
	{flagSet + unknownSeven + within(98, "new") + within(98, "\xff"), `{"flag":true,"@unknown":{"99":7,"98":["new",{"@bytes":"/w=="}]}}`, "kinds.All has no field 99", false},
	{within(18, flagSet) + within(18, unknownSeven), `{"children":[{"flag":true},{"@unknown":{"99":7}}]}`, "no field 99", false},
	{within(21, within(1, "k"), within(2, unknownSeven)), `{"byName":{"k":{"@unknown":{"99":7}}}}`, "no field 99", false},
	{flagSet + within(27, within(1, "x/no.Such"), within(2, "\x08\x01")), `{"flag":true,"any":{"@type":"x/no.Such","@value":"CAE="}}`, `"x/no.Such" is not in the schema`, false},
	{within(27, within(1, "x/kinds.All"), within(2, flagSet, unknownSeven)), `{"any":{"@type":"x/kinds.All","flag":true,"@unknown":{"99":7}}}`, "no field 99", false},
	{flagSet + within(28, "\x08\x80\x80\x80\x80\x80\x20"), `{"flag":true,"time":{"seconds":1099511627776}}`, "Timestamp has no JSON form", false},
	{flagSet + within(32), `{"flag":true,"value":{}}`, "Value has no JSON form", false},
	{flagSet + within(3, "text"), `{"flag":true,"int32":"text"}`, "kinds.All.int32 does not hold a valid int32", false},
	{flagSet + within(20, "a") + within(20, "\xff"), `{"flag":true,"words":["a",{"@bytes":"/w=="}]}`, "valid string", true},
	{flagSet + "\x72\x05ab", `{"flag":true,"@unreadable":"cgVhYg=="}`, "not protobuf", true},
	{flagSet + within(34, within(100, "x")), `{"flag":true,"legacy":{"[kinds.note]":"x"}}`, "", true},
}

func TestShowLosesNothing(t *testing.T) {
	f := newFixture(t, "Unary")
	for _, tt := range faultyReplies {
		shown := (&Codec{Types: f.types}).Show(f.method.Output(), []byte(tt.wire), Style{})
		if shown.JSON != tt.want || (shown.Misfit != nil) != tt.misfit || (tt.warning == "") != (len(shown.Warnings) == 0) {
			t.Errorf("%x gave %+v\nwant %s", tt.wire, shown, tt.want)
		}
		loadtest.WantText(t, strings.Join(shown.Warnings, "\n"), tt.warning)
	}
	styled := (&Codec{Types: f.types}).Show(f.method.Output(), []byte(within(21, within(1, "k"), within(2, unknownSeven))), Style{Defaults: true, ProtoNames: true})
	loadtest.WantText(t, styled.JSON, `"user_name":""`, `"by_name":{"k":{"double":0`, `"@unknown":{"99":7}`)
	for sent, want := range map[string]string{`{"user_name": "a"}`: `{"userName":"a"}`, `{"flag":true, "newer":1}`: `{"flag":true,"newer":1}`, `<html>`: `"<html>"`} {
		if shown := (&Codec{JSON: true, Types: f.types}).Show(f.method.Output(), []byte(sent), Style{}); shown.JSON != want {
			t.Errorf("%s gave %+v, want %s", sent, shown, want)
		}
	}
}

// FuzzShow holds that any bytes are shown as JSON.
func FuzzShow(f *testing.F) {
	for _, tt := range faultyReplies {
		f.Add([]byte(tt.wire))
	}
	deep := unknownSeven
	for range 2 * maxShownDepth {
		deep = within(17, deep)
	}
	f.Add([]byte(deep))
	fx := newFixture(f, "Unary")
	f.Fuzz(func(t *testing.T, wire []byte) {
		if shown := (&Codec{Types: fx.types}).Show(fx.method.Output(), wire, Style{}); !json.Valid([]byte(shown.JSON)) {
			t.Errorf("%s gave %s", hex.EncodeToString(wire), shown.JSON)
		}
	})
}

func TestSkeletonIsAValidRequest(t *testing.T) {
	f := newFixture(t, "Unary")
	for _, style := range []Style{{}, {ProtoNames: true}} {
		text := Skeleton(f.method.Input(), style)
		loadtest.WantText(t, text, `"colour":"NONE"`, `"child":{}`, `"words":[""]`, `{"false":""}`, `"left":""`, `"span":"0s"`, `"legacy":{"id":0`)
		want, err := f.strict(text)
		if err != nil || strings.Contains(text, "user_name") != style.ProtoNames {
			t.Fatalf("%s: %v", text, err)
		}
		f.same(t, text, f.request(t, text)[0], want)
	}
}
