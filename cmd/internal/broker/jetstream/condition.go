package jetstream

import (
	"strings"
	"syscall"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// reportLocked brings the condition up to date, and logs a change of state.
func (e *Embedded) reportLocked() {
	now := e.assessLocked()
	before := e.Condition()
	e.condition.Store(&now)
	switch now.State {
	case before.State:
	case provider.StoreOK:
		e.Logger.Info("the embedded store has recovered", "dir", e.Dir)
	default:
		e.Logger.Error("the embedded store is "+string(now.State), "dir", e.Dir, "detail", now.Detail)
	}
}

func (e *Embedded) assessLocked() provider.StoreCondition {
	if e.fault != nil {
		state := provider.StoreDamaged
		// The server's own errors arrive as text.
		if strings.Contains(e.fault.Error(), syscall.ENOSPC.Error()) {
			state = provider.StoreFull
		} else if checkWritable(e.Dir) != nil {
			state = provider.StoreReadOnly
		}
		return provider.StoreCondition{State: state, Detail: e.fault.Error()}
	}
	space := e.budget.read()
	if err := layBallast(e.Dir, space.volume); err != nil {
		e.Logger.Debug("cannot set space aside for draining", "error", err)
	}
	if findings := e.running.Load().damage.findings; len(findings) > 0 {
		return provider.StoreCondition{State: provider.StoreDamaged, Detail: strings.Join(findings, "; ")}
	}
	if evidence := describeEvidence(e.Dir); evidence != "" {
		return provider.StoreCondition{State: provider.StoreDamaged, Detail: evidence}
	}
	if space.full != "" {
		return provider.StoreCondition{State: provider.StoreFull, Detail: space.full}
	}
	return provider.StoreCondition{State: provider.StoreOK}
}

// Condition returns the store's condition as of the last check.
func (e *Embedded) Condition() provider.StoreCondition {
	if condition := e.condition.Load(); condition != nil {
		return *condition
	}
	return provider.StoreCondition{State: provider.StoreOK}
}
