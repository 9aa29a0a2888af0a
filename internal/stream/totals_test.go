package stream

import (
	"fmt"
	"strings"
	"testing"
)

func TestGoAwayReasonsAreBounded(t *testing.T) {
	var totals Totals
	totals.Add(ConnStats{}, "NO_ERROR: "+strings.Repeat("x", maxGoAwayLength))
	if totals.GoAways["NO_ERROR"] != 1 {
		t.Errorf("a long reason is counted as %v", totals.GoAways)
	}
	const more = 1000
	for i := range more {
		totals.Add(ConnStats{}, fmt.Sprintf("code %d: reason", i))
	}
	var sum uint64
	for _, n := range totals.GoAways {
		sum += n
	}
	if sum != more+1 || len(totals.GoAways) > 2*maxGoAwayReasons+1 {
		t.Errorf("%d GOAWAYs are counted under %d reasons", sum, len(totals.GoAways))
	}
}
