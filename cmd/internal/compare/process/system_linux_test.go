package process

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func TestChildIsPinnedFromItsStart(t *testing.T) {
	cores, err := Cores()
	if err != nil {
		t.Fatal(err)
	}
	last := cores[len(cores)-1]
	p, err := Start(Spec{Args: []string{"grep", "Cpus_allowed_list", "/proc/self/status"}, Cores: []int{last}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	if err := p.Wait(); err != nil || p.Tail.String() != "Cpus_allowed_list:\t"+strconv.Itoa(last) {
		t.Errorf("the child printed %q, %v; want core %d", p.Tail.String(), err, last)
	}
	if after, _ := Cores(); !slices.Equal(after, cores) {
		t.Errorf("this process now has cores %v, and had %v", after, cores)
	}
}

func TestChildrenAreCountedAndStopped(t *testing.T) {
	p, err := Start(Spec{Args: Shell(`(trap '' TERM; while :; do :; done) & echo $!; wait`)})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop()
	eventually(t, "the child's CPU time shows", func() bool {
		usage, err := p.Usage()
		return err == nil && usage.CPU > 100*time.Millisecond && usage.Resident > 0
	})
	p.Stop()
	child, err := strconv.Atoi(p.Tail.String())
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, "the child is gone", func() bool {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", child))
		return err != nil || strings.Contains(string(status), "Z (zombie)")
	})
}
