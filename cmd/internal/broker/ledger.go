package broker

import (
	"container/list"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A ledger finds the offset that is safe to store: the highest acknowledged one
// with nothing unsettled before it. It holds only unsettled entries, so one
// stuck message costs no memory however far the reader runs ahead.
type ledger struct {
	open list.List // of *position, in delivery order
}

type position struct {
	element *list.Element
	offset  int64
	// ackedBehind is the highest offset acknowledged between this entry and
	// the next unsettled one.
	ackedBehind int64
}

func (l *ledger) add(offset int64) *position {
	p := &position{offset: offset, ackedBehind: provider.NoOffset}
	p.element = l.open.PushBack(p)
	return p
}

// settle closes a position and returns the offset to store, or NoOffset.
func (l *ledger) settle(p *position, acked bool) int64 {
	highest := p.ackedBehind
	if acked {
		highest = max(highest, p.offset)
	}
	before := p.element.Prev()
	l.open.Remove(p.element)
	if before == nil {
		return highest
	}
	blocker, _ := before.Value.(*position)
	blocker.ackedBehind = max(blocker.ackedBehind, highest)
	return provider.NoOffset
}
