package compare

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/internal/compare/replies"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/payload"
)

// A prober's calls are not counted, so they must be too few to show in the
// server's CPU time. It rests between them for probeRest, or for probeRestFactor
// times as long as its quickest call took if that is longer.
const (
	probeRest       = 25 * time.Millisecond
	probeRestFactor = 50
)

// A prober makes fully checked calls beside h2load, which reads no reply.
type prober struct {
	exchange  exchange
	request   *request
	transport *http.Transport
	watch     *replies.Watch

	// These describe the first reply: the size of its HTTP body, and the digest
	// that godwit load would give it.
	replySize int
	digest    string

	cancel  context.CancelFunc
	done    chan struct{}
	failure error // of a later call; set once done is closed
}

// startProber makes the first call, and goes on in the background until stop.
func startProber(ctx context.Context, e exchange, r *request) (*prober, error) {
	p := &prober{exchange: e, request: r, transport: e.newTransport(), watch: replies.NewWatch(), done: make(chan struct{})}
	if err := p.first(ctx); err != nil {
		p.transport.CloseIdleConnections()
		return nil, err
	}
	ctx, p.cancel = context.WithCancel(ctx)
	go p.repeat(ctx)
	return p, nil
}

func (p *prober) decode(message []byte) (proto.Message, error) {
	return p.request.codec.Decode(p.request.method.Output(), message)
}

func (p *prober) first(ctx context.Context) error {
	message, size, err := p.exchange.call(ctx, p.transport)
	if err != nil {
		return err
	}
	reply, err := p.decode(message)
	if err != nil {
		return fmt.Errorf("the reply is not a %s: %w", p.request.method.Output().FullName(), err)
	}
	p.watch.Observe(message)
	p.replySize = size
	p.digest, _, err = payload.Digest(reply)
	return err
}

func (p *prober) repeat(ctx context.Context) {
	defer close(p.done)
	rest, quickest := probeRest, probeTimeout
	for p.failure == nil {
		select {
		case <-time.After(rest):
		case <-ctx.Done():
			return
		}
		began := time.Now()
		p.probe(ctx)
		quickest = min(quickest, time.Since(began))
		rest = max(probeRest, probeRestFactor*quickest)
	}
}

func (p *prober) probe(ctx context.Context) {
	message, _, err := p.exchange.call(ctx, p.transport)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		p.failure = fmt.Errorf("a call beside h2load's failed: %w", err)
	default:
		p.watch.Observe(message)
	}
}

// stop may be called more than once.
func (p *prober) stop() {
	p.cancel()
	<-p.done
	p.transport.CloseIdleConnections()
}

// finish makes a last call, so that even the shortest round is checked at both
// ends, and returns the tally of all.
func (p *prober) finish(ctx context.Context) *result.Replies {
	p.stop()
	if p.failure == nil {
		p.probe(ctx)
	}
	return p.watch.Tally(p.decode, true)
}
