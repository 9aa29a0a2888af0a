package process

import (
	"strings"
	"testing"
	"time"
)

func TestSumGroupReadsPs(t *testing.T) {
	got, err := sumGroup("   1  900   0:09.00\n  42 2048   1:02.50\n  42 1024 1:00:00\n", 42)
	if want := (Usage{CPU: time.Hour + 62500*time.Millisecond, Resident: 3 << 20, PeakResident: 3 << 20}); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if _, err := sumGroup("1 900 0:09.00\n", 42); err == nil {
		t.Error("a group that is gone had a usage")
	}
}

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
