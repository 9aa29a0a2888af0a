package textfile

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEncodingsGiveTheSameText(t *testing.T) {
	for _, raw := range []string{
		"a\né", "\ufeffa\r\né", "a\ré",
		"\xff\xfea\x00\r\x00\n\x00\xe9\x00", "\xfe\xff\x00a\x00\n\x00\xe9",
	} {
		if got, err := Decode("f", []byte(raw)); got != "a\né" || err != nil {
			t.Errorf("%q gave %q, %v", raw, got, err)
		}
	}
	if _, err := Decode("f", []byte("a\x00\n\x00")); err == nil || !strings.Contains(err.Error(), "byte order mark") {
		t.Errorf("UTF-16 without its mark gave %v", err)
	}
	if _, err := Decode("f", []byte("a\ncaf\xe9")); err == nil || !strings.HasPrefix(err.Error(), "f:2: ") {
		t.Errorf("Latin-1 gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if text, _ := Decode("f", raw); !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") {
			t.Fatalf("%q gave %q", raw, text)
		}
	})
}
