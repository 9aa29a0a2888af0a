package corpus

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestPagesAreVariedAndRepeatable(t *testing.T) { check(t, Pages, 2<<10, 20<<10) }

func TestTracesAreVariedAndRepeatable(t *testing.T) { check(t, Traces, 24_000, 64_000) }

func check[M proto.Message](t *testing.T, generate func() []M, least, most int) {
	t.Helper()
	first, second := generate(), generate()
	var sizes []int
	for i, message := range first {
		if !proto.Equal(message, second[i]) {
			t.Errorf("message %d differs from one run to the next", i)
		}
		sizes = append(sizes, proto.Size(message))
	}
	if slices.IsSorted(sizes) {
		t.Errorf("the sizes are in order: %v", sizes)
	}
	smallest, largest := slices.Min(sizes), slices.Max(sizes)
	if smallest < least || largest > most || largest-smallest < (most-least)*8/10 {
		t.Errorf("the sizes run from %d to %d, want most of %d to %d", smallest, largest, least, most)
	}
}
