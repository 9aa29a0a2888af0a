package runner

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

func TestWarnsWhenTheGeneratorWasTheLimit(t *testing.T) {
	allCores := time.Duration(min(runtime.GOMAXPROCS(0), runtime.NumCPU())) * time.Second
	for _, tt := range []struct {
		cpu     time.Duration
		pace    pacer
		limited bool
		warning string
	}{
		{allCores / 2, pacer{}, false, "[]"},
		{allCores * 9 / 10, pacer{}, true, "used 90% of its CPU"},
		{0, pacer{overslept: time.Second / 4}, true, "waited for a core for 25%"},
		{0, pacer{blocked: time.Second / 2}, false, "raise --concurrency"},
	} {
		r := &result.Result{Total: time.Second}
		assess(r, new(config.Config), tt.cpu, &tt.pace)
		if r.Generator.Limited != tt.limited || !strings.Contains(fmt.Sprint(r.Warnings), tt.warning) {
			t.Errorf("%+v: limited=%t with %q", tt, r.Generator.Limited, r.Warnings)
		}
	}
}
