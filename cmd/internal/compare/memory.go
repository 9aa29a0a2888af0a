package compare

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	// A round must leave this share of the memory that was free when it began.
	// Beyond it the machine thrashes for minutes before the kernel ends a process.
	reserveShare = 10
	memoryPoll   = 100 * time.Millisecond
)

// guardMemory returns a context that ends, with a *result.Failure as its cause,
// when the machine is about to run out of memory. free returns 0 if it cannot tell.
func guardMemory(ctx context.Context, free func() int64) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	atStart := free()
	go func() {
		ticker := time.NewTicker(memoryPoll)
		defer ticker.Stop()
		for free() >= atStart/reserveShare {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
		}
		cancel(&result.Failure{NotRun: true, Reason: fmt.Sprintf(
			"beyond this machine: stopped when nearly all of the %s of free memory was in use", humanize.IBytes(uint64(atStart)))})
	}()
	return ctx, func() { cancel(nil) }
}
