package tree

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestFormatsGiveTheSameTree(t *testing.T) {
	const want = "{\"a\":9007199254740993,\n\"b\":{\n\"c\":[1.5,true,\"<x>\"],\n\"d\":16}}"
	for name, parse := range map[string]func() (*Node, error){
		"JSON": func() (*Node, error) {
			return ParseJSON("{\"a\": 9007199254740993,\n\"b\": {\n\"c\": [1.5, true, \"\\u003cx>\"],\n\"d\": 16}}")
		},
		"YAML": func() (*Node, error) {
			return ParseYAML("a: 9007199254740993 # note\nb:\n  c: [1.5, True, <x>]\n  d: 0x10\n---\n")
		},
		"TOML": func() (*Node, error) {
			return ParseTOML("a = 9007199254740993 # note\n[b]\nc = [1.5, true, '<x>']\nd = 0x10")
		},
	} {
		n, err := parse()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if n, err = ParseJSON(n.PlacedJSON(1)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		// Only YAML has bare words, and they must survive being written as JSON.
		flag, number := &n.Member("b").Member("c").Kids[1], n.Member("b").Member("d")
		if bare := flag.Bare + number.Bare; (bare == "True0x10") != (name == "YAML") {
			t.Errorf("%s has the bare words %q", name, bare)
		}
		flag.Bare, number.Bare = "", ""
		if got := n.PlacedJSON(1); got != want {
			t.Errorf("%s gave\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestTOMLTableArraysKeepTheirLines(t *testing.T) {
	n, err := ParseTOML("[[a]]\nx = 1\n\n[[a]]\n\nx = 2\n")
	if err != nil || n.Member("a").Kids[1].Member("x").Line != 6 {
		t.Errorf("%+v, %v", n, err)
	}
}

func TestYAMLAliases(t *testing.T) {
	n, err := ParseYAML("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 007}")
	if err != nil || n.Member("b").JSON() != `{"y":"007","x":1}` {
		t.Errorf("%+v, %v", n, err)
	}
	bomb := "a: &a [1,1,1,1,1,1,1,1]\n"
	for c := 'b'; c < 'm'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 8) + "]\n"
	}
	for _, text := range []string{bomb, "a: &a [*a]", "a: {{.UUID}}", "a: 1\n---\nb: 2"} {
		if _, err := ParseYAML(text); err == nil {
			t.Errorf("%.30q was accepted", text)
		}
	}
}

// FuzzJSON holds the parser to encoding/json's verdict and meaning.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-0.5e+3,"x\n\u00e9",null,true]}`, `[1,]`, `01`, `"\`, `{"a" 1}`, "\"\t\"", strings.Repeat("[", 2000)} {
		f.Add(seed)
	}
	meaning := func(text string) (v any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&v); err != nil {
			return err
		}
		return v
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := ParseJSON(text)
		if err != nil && strings.Contains(err.Error(), "nested") || !utf8.ValidString(text) {
			return
		}
		if (err == nil) != json.Valid([]byte(text)) {
			t.Fatalf("%q: %v, unlike encoding/json", text, err)
		}
		if err == nil && !reflect.DeepEqual(meaning(n.PlacedJSON(1)), meaning(text)) {
			t.Fatalf("%q became %q", text, n.JSON())
		}
	})
}

func FuzzYAMLAndTOML(f *testing.F) {
	f.Add("a: [1, .inf, 0o7, 1_000, {b: ~}]")
	f.Add("a.b = [1e3, nan, 1979-05-27]\n[[c]]\nd = {e = 1}")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (*Node, error){ParseYAML, ParseTOML} {
			if n, err := parse(text); err == nil && !json.Valid([]byte(n.PlacedJSON(1))) {
				t.Fatalf("%q became %q", text, n.JSON())
			}
		}
	})
}

func TestInvisibleMistakesAreNamed(t *testing.T) {
	_, tab := ParseYAML("data:\n\ttext: a\n")
	_, yamlSpace := ParseYAML("host:\u00a0a\ncall: b\n")
	_, tomlSpace := ParseTOML("\thost =\u00a0'a'\n")
	for err, want := range map[*error]string{&tab: "line 2 is indented with a tab", &yamlSpace: "line 1 has a no-break space", &tomlSpace: "line 1 has a no-break space"} {
		if *err == nil || !strings.Contains((*err).Error(), want) {
			t.Errorf("got %v, want %q", *err, want)
		}
	}
}
