package channel

import (
	"errors"
	"slices"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/connectivity"
	estats "google.golang.org/grpc/experimental/stats"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
)

// A policy is one balancer, and the balancer.ClientConn that it is given.
type policy struct {
	balancer.ClientConn // a closed client's, for the methods that grpc-go may add

	session  *session
	name     string
	balancer balancer.Balancer // used only on the queue; nil once closed
	state    balancer.State    // guarded by ch.mu
}

// adopt puts config in force (nil keeps the last, or else takes the default)
// and returns it with the balancer that it names. It runs on the queue.
func (s *session) adopt(config *serviceconfig.Config) (*policy, *serviceconfig.Config) {
	ch, p := s.ch, s.latest()
	ch.mu.Lock()
	if config != nil {
		ch.config = config
	} else if ch.config == nil {
		ch.config = ch.defaultConfig
	}
	config = ch.config
	builder := config.Balancer
	if p != nil && p.name == builder.Name() {
		ch.mu.Unlock()
		return p, config
	}
	p = &policy{ClientConn: adopt.Stock().Balancer, session: s, name: builder.Name(), state: balancer.State{ConnectivityState: connectivity.Connecting}}
	if s.current == nil {
		s.current = p
	} else {
		if s.pending != nil {
			s.queue.add(s.pending.close)
		}
		s.pending = p
	}
	ch.mu.Unlock()
	s.policies[p] = struct{}{}
	p.balancer = builder.Build(p, balancer.BuildOptions{
		DialCreds:       ch.cfg.Credentials,
		CredsBundle:     ch.cfg.Bundle,
		Dialer:          ch.cfg.Dialer,
		Authority:       ch.authority,
		CustomUserAgent: ch.cfg.UserAgent,
		Target:          ch.parsed,
		ChannelzParent:  ch.cfg.Channelz,
	})
	return p, config
}

// close closes the balancer and the addresses it leaves behind. It runs on the
// queue.
func (p *policy) close() {
	s := p.session
	if p.balancer == nil {
		return
	}
	p.balancer.Close()
	p.balancer = nil
	delete(s.policies, p)
	var left []*subConn
	s.ch.mu.Lock()
	for sc := range s.subConns {
		if sc.policy == p {
			left = append(left, sc)
		}
	}
	s.ch.mu.Unlock()
	for _, sc := range left {
		sc.Shutdown()
	}
}

func (p *policy) UpdateState(state balancer.State) {
	s := p.session
	s.ch.mu.Lock()
	defer s.ch.mu.Unlock()
	p.state = state
	if p != s.current && p != s.pending {
		return
	}
	if s.pending != nil {
		if s.current.state.ConnectivityState != connectivity.Ready || s.pending.state.ConnectivityState != connectivity.Connecting {
			s.queue.add(s.current.close)
			s.current, s.pending = s.pending, nil
		} else if p == s.pending {
			return
		}
	}
	s.publish(func(v *view) { v.state, v.picker = s.current.state.ConnectivityState, s.current.state.Picker })
}

func (p *policy) NewSubConn(addresses []resolver.Address, opts balancer.NewSubConnOptions) (balancer.SubConn, error) {
	if len(addresses) == 0 {
		return nil, errors.New("cannot create a SubConn with an empty address list")
	}
	s := p.session
	s.ch.mu.Lock()
	defer s.ch.mu.Unlock()
	if s.ctx.Err() != nil || p != s.current && p != s.pending {
		return nil, errors.New("the balancer is being closed; no new SubConns are allowed")
	}
	sc := &subConn{SubConn: adopt.Stock().SubConn, ch: s.ch, policy: p, opts: opts, addresses: slices.Clone(addresses)}
	s.subConns[sc] = struct{}{}
	return sc, nil
}

func (*policy) RemoveSubConn(sc balancer.SubConn) { sc.Shutdown() }

func (*policy) UpdateAddresses(sc balancer.SubConn, addresses []resolver.Address) {
	sc.UpdateAddresses(addresses) //nolint:staticcheck // deprecated, but part of the interface
}

func (p *policy) ResolveNow(resolver.ResolveNowOptions) { p.session.resolveNow() }

func (p *policy) Target() string { return p.session.ch.target }

func (p *policy) MetricsRecorder() estats.MetricsRecorder { return p.session.ch.metricsRecorder() }
