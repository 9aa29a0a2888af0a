package mux

import "sync"

// budget is what all the windows of the process have borrowed. Loans are rare beside
// calls, since only streams that carry hundreds of kilobytes take one.
var budget struct {
	mu   sync.Mutex // guards lent and every lender; it is taken after all other locks
	lent int
}

// A lender is one connection's part of the budget. No loan takes more than a share of
// what is left, so streams that hoard theirs make later loans smaller, not impossible.
type lender struct {
	lent   int
	closed bool
}

// offerLocked returns the most that may be added to a loan of the given size.
func (l *lender) offerLocked(loan int) int {
	if l.closed {
		return 0
	}
	ofConn := (connGrowthBudget - l.lent + loan) / connShares
	ofProcess := (processGrowthBudget - budget.lent + loan) / processShares
	return max(min(ofConn, ofProcess)-loan, 0)
}

func (l *lender) addLocked(n int) {
	l.lent += n
	budget.lent += n
}

// extend adds up to n bytes to a loan, and returns how many.
func (l *lender) extend(loan, n int) int {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	n = min(n, l.offerLocked(loan))
	l.addLocked(n)
	return n
}

// lend makes a new loan of exactly n bytes, and reports whether it could.
func (l *lender) lend(n int) bool {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	if n > l.offerLocked(0) {
		return false
	}
	l.addLocked(n)
	return true
}

func (l *lender) repay(n int) {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	if !l.closed {
		l.addLocked(-n)
	}
}

// close repays all that the connection's streams still owe.
func (l *lender) close() {
	budget.mu.Lock()
	defer budget.mu.Unlock()
	l.addLocked(-l.lent)
	l.closed = true
}
