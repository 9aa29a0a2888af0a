package broker

import (
	"context"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A turn is a lock for which a call waits only as long as its context lasts.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

func (t turn) release() { <-t }
