package process

import (
	"strings"
	"testing"
)

func TestTailKeepsTheEnd(t *testing.T) {
	var tail Tail
	for _, text := range []string{strings.Repeat("a", 3*tailSize), "the end"} {
		if n, err := tail.Write([]byte(text)); n != len(text) || err != nil {
			t.Fatalf("Write = %d, %v", n, err)
		}
	}
	if got := tail.String(); len(got) != tailSize || !strings.HasSuffix(got, "athe end") {
		t.Errorf("kept %d bytes, ending %q", len(got), got[len(got)-10:])
	}
}
