package broker

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// RateLimit is a token bucket for each client's Connect, Publish and Consume
// calls. It is off when Burst is zero.
type RateLimit struct {
	Burst int
	// Refill is the time that earns one token.
	Refill time.Duration
	// Forget is the idle time after which a client starts with a full bucket.
	Forget time.Duration
	// Enforced refuses calls over the limit; otherwise they are only logged.
	Enforced bool
}

type bucket struct {
	mu      sync.Mutex
	limiter *rate.Limiter
	used    time.Time
	warned  time.Time
}

// take spends a token. It asks for a warning at most once a second, so that a
// flood of calls does not become a flood of logs.
func (b *bucket) take(limit RateLimit, now time.Time) (ok, warn bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limiter == nil || now.Sub(b.used) > limit.Forget {
		b.limiter = rate.NewLimiter(rate.Every(limit.Refill), limit.Burst)
	}
	b.used = now
	if b.limiter.AllowN(now, 1) {
		return true, false
	}
	warn = now.Sub(b.warned) >= time.Second
	if warn {
		b.warned = now
	}
	return false, warn
}

func (p *Proxy) charge(c *client) error {
	limit := p.config.RateLimit
	if limit.Burst == 0 {
		return nil
	}
	ok, warn := c.bucket.take(limit, time.Now())
	if ok {
		return nil
	}
	p.metrics.rateLimited.Inc()
	if limit.Enforced {
		return status.Errorf(codes.ResourceExhausted, "rate limit exceeded: %d calls, then one every %s", limit.Burst, limit.Refill)
	}
	if warn {
		p.config.Logger.Warn("client is over the rate limit", "peer", c.String())
	}
	return nil
}
