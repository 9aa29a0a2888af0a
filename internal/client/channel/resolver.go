package channel

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	grpcconfig "google.golang.org/grpc/serviceconfig"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
)

// runResolver makes every call into the session's resolver, until it ends.
func (s *session) runResolver() {
	var periodic <-chan time.Time
	if every := s.ch.cfg.Reresolve; every > 0 {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		periodic = ticker.C
	}
	for failures := 0; s.ctx.Err() == nil; {
		ctx, cancel := context.WithCancel(s.ctx)
		link := &resolverLink{ClientConn: adopt.Stock().Resolver, session: s, stop: ctx.Done()}
		r, err := s.ch.buildResolver(link)
		if err != nil {
			link.ReportError(fmt.Errorf("failed to build the resolver: %w", err))
		}
		if !closed(s.built) {
			s.buildErr = err
			close(s.built)
		}
		if err != nil {
			cancel()
			Sleep(s.ctx, Backoff(s.ch.rebuildBackoff(), failures))
			failures++
			continue
		}
		s.prompt(r, link, periodic)
		cancel()
		r.Close()
	}
}

// rebuildBackoff is that of connections, unless ConnectParams has left it at zero.
func (ch *Channel) rebuildBackoff() backoff.Config {
	if ch.cfg.Backoff.BaseDelay <= 0 || ch.cfg.Backoff.Multiplier < 1 {
		return backoff.DefaultConfig
	}
	return ch.cfg.Backoff
}

// prompt passes on requests to resolve again. It returns when the session ends
// or the resolver should be replaced.
func (s *session) prompt(r resolver.Resolver, link *resolverLink, periodic <-chan time.Time) {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.resolve:
		case <-periodic:
			// The DNS resolver answers a prompt at most every 30 s, but a new one
			// looks at once.
			if s.ch.parsed.URL.Scheme == "dns" && link.spoke.Load() {
				return
			}
		}
		r.ResolveNow(resolver.ResolveNowOptions{})
	}
}

func (ch *Channel) buildResolver(link *resolverLink) (resolver.Resolver, error) {
	builder, target := ch.builder, ch.parsed
	// Behind a proxy, names are the proxy's to resolve (gRFC A1).
	if target.URL.Scheme == "dns" && ch.proxyFor != nil && !ch.cfg.LocalDNS {
		if address, err := hostPort(target.Endpoint()); err == nil && ch.proxyFor(address) != nil {
			builder = resolver.Get("passthrough")
			target.URL.Path, target.URL.Opaque = "/"+address, ""
		}
	}
	return builder.Build(target, link, resolver.BuildOptions{
		DisableServiceConfig: ch.cfg.DisableServiceConfig,
		DialCreds:            ch.cfg.Credentials,
		CredsBundle:          ch.cfg.Bundle,
		Dialer:               ch.cfg.Dialer,
		Authority:            ch.authority,
		MetricsRecorder:      ch.metricsRecorder(),
	})
}

// A resolverLink is the resolver.ClientConn of one resolver.
type resolverLink struct {
	resolver.ClientConn // a closed client's, for the methods that grpc-go may add

	session *session
	stop    <-chan struct{} // closed when the resolver is no longer heard
	spoke   atomic.Bool
}

// deliver runs work on the session's queue and returns its error.
func (l *resolverLink) deliver(work func() error) error {
	defer l.spoke.Store(true)
	var err error
	ran := l.session.queue.addAndWait(l.stop, func() {
		if !closed(l.stop) {
			err = work()
		}
	})
	if !ran {
		return nil
	}
	return err
}

func (l *resolverLink) UpdateState(state resolver.State) error {
	if state.Endpoints == nil {
		for _, address := range state.Addresses {
			endpoint := resolver.Endpoint{Attributes: address.BalancerAttributes} //nolint:staticcheck // deprecated, but resolvers still set it
			address.BalancerAttributes = nil                                      //nolint:staticcheck // deprecated, but resolvers still set it
			endpoint.Addresses = []resolver.Address{address}
			state.Endpoints = append(state.Endpoints, endpoint)
		}
	}
	return l.deliver(func() error { return l.session.resolved(state) })
}

func (l *resolverLink) NewAddress(addresses []resolver.Address) {
	_ = l.UpdateState(resolver.State{Addresses: addresses}) // this older method has no way to report
}

func (l *resolverLink) ReportError(cause error) {
	if !closed(l.stop) {
		l.session.ch.log(slog.LevelDebug, "the resolver failed", slog.Any("error", cause))
	}
	_ = l.deliver(func() error {
		s := l.session
		p, _ := s.adopt(nil)
		p.balancer.ResolverError(cause)
		s.publishConfig()
		return nil
	})
}

func (l *resolverLink) ParseServiceConfig(text string) *grpcconfig.ParseResult {
	config, err := l.session.ch.cfg.configParser().Parse(text)
	if err != nil {
		l.session.ch.log(slog.LevelWarn, "the resolver gave an invalid service config", slog.Any("error", err))
		return &grpcconfig.ParseResult{Err: err}
	}
	return &grpcconfig.ParseResult{Config: config}
}

// resolved applies a resolver's result, by gRFC A21. It runs on the queue.
func (s *session) resolved(state resolver.State) error {
	var (
		config  *serviceconfig.Config
		verdict error
	)
	if offered := state.ServiceConfig; offered != nil && !s.ch.cfg.DisableServiceConfig {
		config = s.ch.ownConfig(offered.Config)
		if config == nil || offered.Err != nil {
			config, verdict = nil, balancer.ErrBadResolverState
			if s.failWithoutConfig(offered) {
				return verdict
			}
		}
	}
	if provider := s.ch.cfg.ConnProvider; provider != nil {
		state.Attributes = state.Attributes.WithValue(provider.Key, provider.Value)
	}
	p, config := s.adopt(config)
	err := p.balancer.UpdateClientConnState(balancer.ClientConnState{ResolverState: state, BalancerConfig: config.BalancerConfig})
	s.publishConfig()
	if verdict != nil {
		return verdict
	}
	return err
}

// ownConfig returns a resolver's config, which a stock client may have parsed, or nil.
func (ch *Channel) ownConfig(offered grpcconfig.Config) *serviceconfig.Config {
	if text, ok := adopt.ConfigText(offered); ok {
		config, _ := ch.cfg.configParser().Parse(text) // It is nil if the text is at fault.
		return config
	}
	config, _ := offered.(*serviceconfig.Config)
	return config
}

// failWithoutConfig fails calls for a bad config, and reports true, unless there
// is an earlier one to go on with.
func (s *session) failWithoutConfig(offered *grpcconfig.ParseResult) bool {
	s.ch.mu.Lock()
	defer s.ch.mu.Unlock()
	if s.ch.config != nil {
		return false
	}
	err := status.Errorf(codes.Unavailable, "error parsing service config: %v", offered.Err)
	if offered.Err == nil {
		err = status.Errorf(codes.Unavailable, "illegal service config type %T; a resolver gets its config from ParseServiceConfig", offered.Config)
	}
	s.publish(func(v *view) {
		v.state, v.config, v.picker = connectivity.TransientFailure, s.ch.defaultConfig, base.NewErrPicker(err)
	})
	return true
}

// publishConfig shows calls the config in force.
func (s *session) publishConfig() {
	s.ch.mu.Lock()
	defer s.ch.mu.Unlock()
	if s.ch.view.Load().config != s.ch.config {
		s.publish(func(v *view) { v.config = s.ch.config })
	}
}
