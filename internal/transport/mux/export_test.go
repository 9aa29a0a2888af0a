package mux

// The budgets of windows.
const (
	LeastWindow      = minAdaptiveWindow
	ConnGrowthBudget = connGrowthBudget
	WindowDecay      = windowDecay
)

// Lent returns what the windows of the process have borrowed.
func Lent() int {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	return budget.lent
}
