package process

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// sumGroup adds up one process group in a table from ps(1) whose columns are
// pgid, rss and time. Systems without /proc use it. ps knows no peak, so the
// peak is the present figure.
func sumGroup(table string, group int) (Usage, error) {
	var total Usage
	found := false
	for line := range strings.Lines(table) {
		var pgid int
		var kibibytes int64
		var clock string
		if _, err := fmt.Sscan(line, &pgid, &kibibytes, &clock); err != nil || pgid != group {
			continue
		}
		seconds := 0.0
		for part := range strings.SplitSeq(clock, ":") {
			n, err := strconv.ParseFloat(part, 64)
			if err != nil {
				return Usage{}, fmt.Errorf("ps printed the CPU time %q", clock)
			}
			seconds = seconds*60 + n
		}
		found = true
		total.CPU += time.Duration(seconds * float64(time.Second))
		total.Resident += kibibytes << 10
	}
	if !found {
		return Usage{}, fmt.Errorf("ps lists no process group %d", group)
	}
	total.PeakResident = total.Resident
	return total, nil
}
