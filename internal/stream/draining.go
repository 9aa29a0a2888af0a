package stream

import "context"

// DrainingKey is the context key of the Draining channel of an HTTP request's link.
type DrainingKey struct{}

// WithDraining returns ctx with the channel that Draining returns.
func WithDraining(ctx context.Context, draining <-chan struct{}) context.Context {
	return context.WithValue(ctx, DrainingKey{}, draining)
}

// Draining returns the Draining channel of an HTTP request's link, or nil.
func Draining(ctx context.Context) <-chan struct{} {
	draining, _ := ctx.Value(DrainingKey{}).(<-chan struct{})
	return draining
}
