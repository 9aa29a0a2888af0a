package mux

import (
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// pingPolicy is the state of gRFC A8's limit on a client's pings.
type pingPolicy struct {
	lastAt  time.Duration
	strikes int
	// These counts of traffic are as they were at the last ping.
	received int64
	parts    uint64
}

func (c *Server) policePingLocked() error {
	p, t := &c.pings, now()
	interval := c.config.MinPingInterval
	if len(c.streams) == 0 && !c.config.PermitWithoutStream {
		interval = idlePingInterval
	}
	// Some clients probe the path while data flows.
	dataFlowed := p.received != c.reader.received || p.parts != c.writer.parts
	switch {
	case dataFlowed:
		p.strikes = 0
	case p.lastAt != 0 && t-p.lastAt < interval:
		p.strikes++
	}
	p.lastAt, p.received, p.parts = t, c.reader.received, c.writer.parts
	if p.strikes > maxPingStrikes {
		return &Violation{Code: stream.EnhanceYourCalm, Reason: "too_many_pings"}
	}
	return nil
}
