package templates

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"unicode/utf8"
)

func render(text string, row map[string]any) string {
	parsed, err := NewSet(true).Parse(text, 1)
	var out bytes.Buffer
	if err == nil {
		err = parsed.Render(&out, &Variables{Row: row, Vars: row, WorkerID: "w"})
	}
	if err != nil {
		return err.Error()
	}
	return out.String()
}

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	row := map[string]any{"s": `a"b`, "n": "12", "list": []any{"x", int64(1)}, "two words": "y"}
	for text, want := range map[string]string{
		`{"k":"<{{.Row.s}}>{{.Vars.n}}"}`:                                 `{"k":"<a\"b>12"}`,
		`{"k":"\"{{.Row.s | upper}}\"{{.WorkerID}}"}`:                     `{"k":"\"A\"B\"w"}`,
		`[{{.Row.s}},{{.Row.n}},"{{.Row.n}}",{{toJson .Row.s}}]`:          `["a\"b",12,"12","a\"b"]`,
		`["{{.Row.list}}","={{.Row.list}}",{{.Row.list}}]`:                `[["x",1],"=[\"x\",1]",["x",1]]`,
		`[{{range $i, $v := .Row.list}}{{if $i}},{{end}}"{{$v}}"{{end}}]`: `["x","1"]`,
		`"{{$s := .Row.s}}{{$s}}"`:                                        `"a\"b"`,
		`"{{index .Row \"two words\"}}{{.Row.none | default 5}}"`:         `"y5"`,
		`"{{.Row.none}}"`:                                                         "1: template: {{.Row.none}}: it has no value",
		`{{if .Row.s}}"{{end}}{{.Row.s}}`:                                         "1: template: a JSON string must end in the if, range or with in which it begins",
		`{{define "a"}}"{{.Row.s}}"{{end}}{{template "a" .}}`:                     "1: template: template and block cannot be used beside .Row or .Vars",
		`{{define "a"}}{{if .}}{{template "a"}}1{{end}}{{end}}{{template "a" .}}`: "1",
		// Without a row or a variable, a template may build JSON as it does in ghz.
		"{{`{\"k\":1}`}}": `{"k":1}`,
	} {
		if got := render(text, row); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestUses(t *testing.T) {
	parsed, err := NewSet(true).Parse(`{{if .Vars.a}}{{index .Row "b c"}}{{else}}{{upper (print $.Row.d.e)}}{{end}}`, 1)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintf("%q %q", parsed.Uses().Columns, parsed.Uses().Variables); got != `["b c" "d"] ["a"]` {
		t.Error(got)
	}
}

// FuzzTextStaysText covers both ways of rendering: print keeps the second template from the direct one.
func FuzzTextStaysText(f *testing.F) {
	f.Add("\",\"x\":\"\\\n{{.UUID}}")
	f.Fuzz(func(t *testing.T, value string) {
		if !utf8.ValidString(value) {
			return // a feed refuses it
		}
		for _, text := range []string{`["{{.Row.v}}","-{{.Row.v}}"]`, `["{{print .Row.v}}","-{{print .Row.v}}"]`} {
			var got []string
			rendered := render(text, map[string]any{"v": value})
			if err := json.Unmarshal([]byte(rendered), &got); err != nil || len(got) != 2 || got[0] != value || got[1] != "-"+value {
				t.Fatalf("%q gave %s", value, rendered)
			}
		}
	})
}

func BenchmarkRender(b *testing.B) {
	parsed, err := NewSet(true).Parse(`{"authorization":"Bearer {{.Vars.token}}"}`, 1)
	if err != nil {
		b.Fatal(err)
	}
	general := *parsed
	general.direct = nil
	variables := &Variables{Vars: map[string]any{"token": "0123456789abcdef"}}
	for name, t := range map[string]*Template{"direct": parsed, "general": &general} {
		b.Run(name, func(b *testing.B) {
			var out bytes.Buffer
			for b.Loop() {
				if err := t.Render(&out, variables); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
