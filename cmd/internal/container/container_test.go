package container

import (
	"os"
	"runtime"
	"testing"
)

func TestReadingTheQuotaLeavesTheUsersChoiceAlone(t *testing.T) {
	t.Setenv("GOMAXPROCS", "7")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	readCores()
	if os.Getenv("GOMAXPROCS") != "7" || runtime.GOMAXPROCS(0) != 7 {
		t.Errorf("GOMAXPROCS is now %d, and %q in the environment", runtime.GOMAXPROCS(0), os.Getenv("GOMAXPROCS"))
	}
}

// The broker asks every few seconds, for as long as it runs.
func TestAskingForTheQuotaChangesNothing(t *testing.T) {
	t.Setenv("GOMAXPROCS", "") // This restores the variable after the test.
	if err := os.Unsetenv("GOMAXPROCS"); err != nil {
		t.Fatal(err)
	}
	chosen := runtime.NumCPU() + 3
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(chosen))
	got := Cores()
	if now := runtime.GOMAXPROCS(0); now != chosen {
		t.Errorf("GOMAXPROCS went from %d to %d", chosen, now)
	}
	if want := readCores(); got != want {
		t.Errorf("the quota is given as %v, and is %v", got, want)
	}
}
