package container

import (
	"os"
	"runtime"
	"testing"
)

func TestReadingTheQuotaLeavesTheUsersChoiceAlone(t *testing.T) {
	t.Setenv("GOMAXPROCS", "7")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(7))
	Cores()
	if os.Getenv("GOMAXPROCS") != "7" || runtime.GOMAXPROCS(0) != 7 {
		t.Errorf("GOMAXPROCS is now %d, and %q in the environment", runtime.GOMAXPROCS(0), os.Getenv("GOMAXPROCS"))
	}
}
