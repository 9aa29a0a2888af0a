package payload

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

// The bytes in this file are what a server received from ghz v0.121.0.

func (f *fixture) wire(t *testing.T, c config.Config) (string, *Source) {
	t.Helper()
	in, err := ReadInput(&c, nil)
	if err != nil {
		t.Fatal(err)
	}
	source, err := NewSource(&c, in, f.types, f.method)
	if err != nil {
		t.Fatalf("%s: %v", in.Data.Text, err)
	}
	request, err := source.NewBuilder().Request(0, "g0c0")
	if err != nil {
		t.Fatal(err)
	}
	return hex.EncodeToString(request.Messages[0].Bytes()), source
}

func TestJSONGivesTheBytesThatGhzSends(t *testing.T) {
	f := newFixture(t, "Unary")
	for _, tt := range []struct{ data, fromFlag, fromFile, warning string }{
		{`{"flag":true,"int32":1,"double":1}`, "09000000000000f03f18016801", "=", ""},
		{`{"right":1,"left":"a"}`, "d00101", "ca010161", "oneof kinds.All.choice is set by both"},
		{`{"user_name":"b","userName":"a"}`, "720162", "720161", "kinds.All.user_name is given twice"},
		{`{"words":["a"],"words":["b"]}`, "a2010162", "a2010161a2010162", "given twice"},
		{`{"child":{"int32":1},"child":{"flag":true}}`, "8a01026801", "8a010418016801", "given twice"},
		{`{"int32":1,"int32":null}`, "", "=", "given twice"},
		{`{"byName":{"a":{"int32":1}},"by_name":{"a":{"flag":true}}}`, "aa01070a016112026801", "=", `the key "a" is given twice`},
		{`{"int32":[1,2],"child":[{"flag":true}],"userName":[]}`, "18028a01026801", "=", "holds one value"},
		{`{"int32":[null],"maybe":[null],"child":[null]}`, "8a0100c00100", "=", ""},
		{`{"numbers":[1,null],"words":[null],"children":[null]}`, "9201009a01020200a20100", "=", ""},
		{`{"byName":{"a":null},"byNumber":{"1":null},"byFlag":{"true":null}}`, "aa01030a0161b2010408011000ba010408011200", "=", ""},
		{`{"byNumber":[{"value":"RED"}],"byFlag":[{"key":true}]}`, "b2010408001001ba010408011200", "=", ""},
		{`{"byNumber":[{"key":1,"value":1},{"key":1,"value":0}]}`, "b2010408011000", "=", "given twice"},
		{`{"span":"1m30.5s"}`, "ea0108085a1080cab5ee01", "=", ""},
		{`{"span":"-500ms"}`, "ea010b1080b6ca91feffffffff01", "=", ""},
		{`{"time":"2030-01-02T15:04:05,5+01:00"}`, "e2010c08d5dff786071080cab5ee01", "=", ""},
		{`{"time":"2030-01-02T15:04:05.1234567891Z"}`, "e2010b08e5fbf7860710959aef3a", "=", ""},
		{`{"object":{"a":1,"a":2}}`, "fa01100a0e0a01611209110000000000000040", "=", "given twice"},
		{`{"any":{"@type":"x/kinds.All"}}`, "da010d0a0b782f6b696e64732e416c6c", "=", ""},
		{`{"any":{"@type":"x/google.protobuf.FieldMask","paths":["a"]}}`, "da01220a1b782f676f6f676c652e70726f746f6275662e4669656c644d61736b12030a0161", "=", ""},
		{`{"float":1e39}`, "150000807f", "=", "sent as infinity"},
		{`{"int32":"+5","int64":"007","colour":"+1"}`, "18052007800101", "=", ""},
		{`{"userName":"\u002b15"}`, "72032b3135", "=", ""},
		{`{"double":-0,"float":"-0.0"}`, "", "=", "negative zero"},
		{`{"wrapped":" 5 "}`, "8a02020805", "=", ""},
		{`{"branch":null}`, "9a0200", "=", "sent as an empty message"},
		{`[null]`, "", "=", ""},
	} {
		flag, file := config.Default(), config.Default()
		flag.Data.Text, file.DataFile = tt.data, loadtest.File(t, "data.json", tt.data)
		fromFlag, source := f.wire(t, flag)
		fromFile, _ := f.wire(t, file)
		if fromFlag != tt.fromFlag || fromFile != strings.Replace(tt.fromFile, "=", tt.fromFlag, 1) {
			t.Errorf("%s gave %s and %s, want %s and %s", tt.data, fromFlag, fromFile, tt.fromFlag, tt.fromFile)
		}
		if got := strings.Join(source.Warnings, "\n"); !strings.Contains(got, tt.warning) || tt.warning == "" && got != "" {
			t.Errorf("%s warned %q, want %q", tt.data, got, tt.warning)
		}
	}
}

func TestOnlyTheFirstValueOfADataFileIsSent(t *testing.T) {
	c := config.Default()
	c.DataFile = loadtest.File(t, "data.json", `{"int32":1}{"int32":2}`)
	wire, source := newFixture(t, "Unary").wire(t, c)
	if wire != "1801" {
		t.Errorf("sent %s, want 1801", wire)
	}
	loadtest.WantText(t, strings.Join(source.Warnings, "\n"), "only its first JSON value is sent")
}

func TestYAMLGivesTheBytesThatGhzSends(t *testing.T) {
	f := newFixture(t, "Unary")
	for text, want := range map[string]string{
		`data: {flag: yes}`:                                    "6801map[]",
		`data: {flag: Off, user_name: "no"}`:                   "72026e6fmap[]",
		`data: {int32: 0644, double: 010}`:                     "09000000000000204018a403map[]",
		`data: {int32: "0644"}`:                                "188405map[]",
		`data: {int32: 089}`:                                   "1859map[]",
		`data: {int32: 0x1F, int64: 1_000, uint32: 0b11}`:      "181f20e8072803map[]",
		`data: {value: [y, a]}`:                                "82020b32090a0220010a031a0161map[]",
		`data: {value: 010}`:                                   "820209110000000000002040map[]",
		`data: {raw: !!binary WVE9PQ==}`:                       "7a0161map[]",
		`metadata: {a: True, b: 0x1F, c: yes, d: 010, e: }`:    "map[a:[True] b:[0x1F] c:[yes] d:[010] e:[]]",
		`metadata: {a: x, a: z, ":authority": b}`:              "map[a:[z]]",
		"metadata: {a: b, c: d}\nmetadata: {c: e}":             "map[a:[b] c:[e]]",
		"metadata: {a: b}\ndata: {int32: 1}\nmetadata:\ndata:": "map[]",
		"data: {int32: 1}\n---\ndata: {int32: 2}":              "1801map[]",
		"data: {int32: 1}\n---\n[[[":                           "1801map[]",
		`data: {"": 2, int32: 1}`:                              "1801map[]",
		// ghz refuses a word that YAML 1.1 makes something other than a string.
		`data: {user_name: no, left: 0644}`: "72026e6fca010430363434map[]",
	} {
		c, _, err := config.Read(loadtest.File(t, "load.yaml", text))
		if err != nil {
			t.Fatal(err)
		}
		wire, source := f.wire(t, c)
		md, _ := source.ConstantMetadata()
		if got := wire + fmt.Sprint(map[string][]string(md)); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}
