// Package leastrequest is the balancer of gRFC A48: a call goes to the least
// busy of a few ready endpoints drawn at random. grpc-go's own registers itself
// when imported, which would link it into every server.
package leastrequest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/serviceconfig"
)

// Name is the policy's name in the gRFC.
const Name = "least_request_experimental"

// The gRFC refuses fewer draws than the minimum, and lowers more to the maximum.
const minDraws, maxDraws = 2, 10

type config struct {
	serviceconfig.LoadBalancingConfig
	draws uint32
}

// Builder is a balancer.Builder and a balancer.ConfigParser.
type Builder struct{}

// Name returns Name.
func (Builder) Name() string { return Name }

// ParseConfig reads choiceCount.
func (Builder) ParseConfig(text json.RawMessage) (serviceconfig.LoadBalancingConfig, error) {
	given := struct{ ChoiceCount uint32 }{minDraws}
	if err := json.Unmarshal(text, &given); err != nil {
		return nil, err
	}
	if given.ChoiceCount < minDraws {
		return nil, fmt.Errorf("choiceCount is %d; it must be at least %d", given.ChoiceCount, minDraws)
	}
	return config{draws: min(given.ChoiceCount, maxDraws)}, nil
}

// Build returns a balancer that keeps one pick_first child for each endpoint.
func (Builder) Build(parent balancer.ClientConn, options balancer.BuildOptions) balancer.Balancer {
	p := &policy{ClientConn: parent, loads: resolver.NewEndpointMap[*atomic.Int32]()}
	p.Balancer = endpointsharding.NewBalancer(p, options, balancer.Get(pickfirst.Name).Build, endpointsharding.Options{})
	return p
}

// A policy stands between the channel and the children.
type policy struct {
	balancer.ClientConn
	balancer.Balancer

	draws atomic.Uint32
	// Calls under way, by endpoint. Only UpdateState, which the children call one
	// at a time, uses the map.
	loads *resolver.EndpointMap[*atomic.Int32]
}

func (p *policy) UpdateClientConnState(state balancer.ClientConnState) error {
	given, _ := state.BalancerConfig.(config)
	p.draws.Store(max(given.draws, minDraws))
	return p.Balancer.UpdateClientConnState(balancer.ClientConnState{ResolverState: pickfirst.EnableHealthListener(state.ResolverState)})
}

func (p *policy) UpdateState(state balancer.State) {
	next := &picker{draws: p.draws.Load()}
	before := p.loads
	p.loads = resolver.NewEndpointMap[*atomic.Int32]()
	for _, child := range endpointsharding.ChildStatesFromPicker(state.Picker) {
		// An endpoint that is not ready may still have calls, so it keeps its count.
		load, known := before.Get(child.Endpoint)
		if !known {
			load = new(atomic.Int32)
		}
		p.loads.Set(child.Endpoint, load)
		if child.State.ConnectivityState == connectivity.Ready {
			next.ready = append(next.ready, backend{child.State.Picker, load})
		}
	}
	if len(next.ready) > 0 {
		state.Picker = next
	}
	p.ClientConn.UpdateState(state)
}

type backend struct {
	picker balancer.Picker
	load   *atomic.Int32
}

type picker struct {
	draws uint32
	ready []backend
}

func (p *picker) draw() backend { return p.ready[rand.IntN(len(p.ready))] }

func (p *picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	best := p.draw()
	for range p.draws - 1 {
		if rival := p.draw(); rival.load.Load() < best.load.Load() {
			best = rival
		}
	}
	result, err := best.picker.Pick(info)
	if err == nil {
		best.load.Add(1)
		// A pick_first child has no Done of its own.
		result.Done = func(balancer.DoneInfo) { best.load.Add(-1) }
	}
	return result, err
}
