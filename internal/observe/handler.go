package observe

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// NewHandler returns an Observer in the form that options take, grpc-go's among them.
// The engine finds the Observer with Of. Anything else, such as grpc-go's own engine
// or a user's wrapper, sends events, and the handler makes the same reports of those.
func NewHandler(observer Observer) stats.Handler { return &handler{observer} }

// A handler is the context key of its own tallies, so that a client's call made
// inside a server's keeps them apart.
type handler struct{ observer Observer }

// A tally gathers the Outcome of one call from its events.
type tally struct {
	observation    Observation // may be nil
	sent, received atomic.Int64
	server         atomic.Pointer[string]
}

func (h *handler) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	call := Call{RPCTagInfo: *info}
	if p, ok := peer.FromContext(ctx); ok {
		call.Local = p.LocalAddr
	}
	ctx, observation := h.observer.Begin(ctx, call)
	return context.WithValue(ctx, h, &tally{observation: observation})
}

func (h *handler) HandleRPC(ctx context.Context, event stats.RPCStats) {
	t, ok := ctx.Value(h).(*tally)
	if !ok || t.observation == nil {
		return
	}
	switch event := event.(type) {
	case *stats.OutHeader:
		if event.Client && event.RemoteAddr != nil {
			t.server.Store(new(event.RemoteAddr.String()))
		}
	case *stats.OutPayload:
		t.sent.Add(int64(event.CompressedLength))
	case *stats.InPayload:
		t.received.Add(int64(event.CompressedLength))
	case *stats.End:
		outcome := Outcome{Err: event.Error, Elapsed: event.EndTime.Sub(event.BeginTime), Sent: t.sent.Load(), Received: t.received.Load()}
		if server := t.server.Load(); server != nil {
			outcome.Server = *server
		}
		t.observation.End(ctx, outcome)
	}
}

func (*handler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*handler) HandleConn(context.Context, stats.ConnStats)                       {}
