// Package serviceconfig parses gRPC service configs (gRFCs A2, A6, A17 and A21)
// and holds the retry throttle that one may ask for. It does not apply them.
package serviceconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/leastrequest"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/balancer/roundrobin"
	grpcconfig "google.golang.org/grpc/serviceconfig"
)

// A Config is a parsed service config. Only its Throttle changes.
type Config struct {
	grpcconfig.Config // nil; lets a resolver hand a Config back in its state

	Balancer       balancer.Builder
	BalancerConfig grpcconfig.LoadBalancingConfig
	// ForeignBalancer says that it is none of those that every client has.
	ForeignBalancer bool
	// Health is the service whose health is watched, or nil for no checking.
	Health   *string
	Throttle *Throttle // nil for none
	Text     string    // the JSON

	methods map[string]*Method // by "/service/method", "/service/" or ""
}

// A Method is what a config says about one method. Nil fields are unset.
type Method struct {
	WaitForReady            *bool
	Timeout                 *time.Duration
	MaxRequest, MaxResponse *int
	Retry                   *Retry
	Hedging                 *Hedging
}

var unconfigured Method

// Method returns the most specific entry for a method. It is never nil.
func (c *Config) Method(name string) *Method {
	if c == nil || len(c.methods) == 0 {
		return &unconfigured
	}
	for _, key := range [...]string{name, name[:strings.LastIndexByte(name, '/')+1], ""} {
		if m := c.methods[key]; m != nil {
			return m
		}
	}
	return &unconfigured
}

type configJSON struct {
	LoadBalancingPolicy string
	LoadBalancingConfig []map[string]json.RawMessage
	MethodConfig        []methodJSON
	RetryThrottling     *struct{ MaxTokens, TokenRatio float64 }
	HealthCheckConfig   *struct{ ServiceName string }
}

type methodJSON struct {
	Name                    []struct{ Service, Method string }
	WaitForReady            *bool
	Timeout                 *duration
	MaxRequestMessageBytes  *json.Number
	MaxResponseMessageBytes *json.Number
	RetryPolicy             *retryJSON
	HedgingPolicy           json.RawMessage
}

// A Parser parses service configs.
type Parser struct {
	MaxAttempts int // caps the policies
	// Stock reads a config as grpc-go does. That has no hedging, knows only the
	// registered balancers, and overlooks some faults.
	Stock bool
}

// Parse parses a service config, capping its policies at maxAttempts.
func Parse(text string, maxAttempts int) (*Config, error) {
	return Parser{MaxAttempts: maxAttempts}.Parse(text)
}

// Parse parses a service config.
func (p Parser) Parse(text string) (*Config, error) {
	var raw configJSON
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return nil, err
	}
	c := &Config{Text: text, methods: map[string]*Method{}}
	if err := p.chooseBalancer(c, &raw); err != nil {
		return nil, err
	}
	c.ForeignBalancer = !slices.Contains([]string{pickfirst.Name, roundrobin.Name, leastrequest.Name}, c.Balancer.Name())
	if raw.HealthCheckConfig != nil {
		c.Health = &raw.HealthCheckConfig.ServiceName
	}
	if t := raw.RetryThrottling; t != nil {
		var err error
		c.Throttle, err = newThrottle(t.MaxTokens, t.TokenRatio)
		if overlooked := p.Stock && raw.MethodConfig == nil; err != nil && !overlooked {
			return nil, fmt.Errorf("retryThrottling: %w", err)
		}
	}
	for i := range raw.MethodConfig {
		if err := p.addMethod(c, &raw.MethodConfig[i]); err != nil {
			return nil, fmt.Errorf("methodConfig[%d]: %w", i, err)
		}
	}
	return c, nil
}

// chooseBalancer takes the first policy of the list that is registered.
func (p Parser) chooseBalancer(c *Config, raw *configJSON) error {
	choices := raw.LoadBalancingConfig
	if choices == nil {
		choices = []map[string]json.RawMessage{{p.policyName(raw.LoadBalancingPolicy): json.RawMessage("{}")}}
	}
	var unknown []string
	for i, choice := range choices {
		if len(choice) != 1 {
			return fmt.Errorf("loadBalancingConfig[%d] names %d policies; it must name one", i, len(choice))
		}
		for name, settings := range choice {
			c.Balancer = p.builderOf(name)
			if c.Balancer == nil {
				unknown = append(unknown, name)
				continue
			}
			if parser, ok := c.Balancer.(balancer.ConfigParser); ok {
				var err error
				c.BalancerConfig, err = parser.ParseConfig(settings)
				if err != nil {
					return fmt.Errorf("config of load balancing policy %q: %w", name, err)
				}
			}
			return nil
		}
	}
	return fmt.Errorf("none of the load balancing policies %q is registered", unknown)
}

// policyName interprets the deprecated field loadBalancingPolicy.
func (p Parser) policyName(name string) string {
	switch {
	case balancer.Get(name) != nil:
		return name
	case name == "" || p.Stock:
		return pickfirst.Name
	}
	return strings.ToLower(name) // The field is an enum, with values such as ROUND_ROBIN.
}

// builderOf returns a policy, or nil. Both names of least request must give the
// same one: the channel keeps its balancer while the builder's name stays, and
// hands it the new config.
func (p Parser) builderOf(name string) balancer.Builder {
	if !p.Stock && name == "least_request" && balancer.Get(name) == nil {
		name = leastrequest.Name
	}
	return balancer.Get(name)
}

func (p Parser) addMethod(c *Config, raw *methodJSON) error {
	if raw.Name == nil { // It applies to nothing, and grpc-go does not check it.
		return nil
	}
	m := &Method{WaitForReady: raw.WaitForReady}
	if raw.Timeout != nil && *raw.Timeout >= 0 {
		m.Timeout = (*time.Duration)(raw.Timeout)
	}
	var err error
	m.MaxRequest, err = p.byteCount(raw.MaxRequestMessageBytes)
	if err != nil {
		return fmt.Errorf("maxRequestMessageBytes: %w", err)
	}
	m.MaxResponse, err = p.byteCount(raw.MaxResponseMessageBytes)
	if err != nil {
		return fmt.Errorf("maxResponseMessageBytes: %w", err)
	}
	hedged := !p.Stock && raw.HedgingPolicy != nil && string(raw.HedgingPolicy) != "null"
	switch {
	case raw.RetryPolicy != nil && hedged:
		return errors.New("a method may have a retryPolicy or a hedgingPolicy, not both")
	case raw.RetryPolicy != nil:
		m.Retry, err = raw.RetryPolicy.policy(p.MaxAttempts)
		if err != nil {
			return fmt.Errorf("retryPolicy: %w", err)
		}
	case hedged:
		m.Hedging, err = parseHedging(raw.HedgingPolicy, p.MaxAttempts)
		if err != nil {
			return fmt.Errorf("hedgingPolicy: %w", err)
		}
	}
	for _, name := range raw.Name {
		var key string
		if name.Service != "" {
			key = "/" + name.Service + "/" + name.Method
		} else if name.Method != "" {
			return fmt.Errorf("method %q is named without a service", name.Method)
		}
		if c.methods[key] != nil {
			return fmt.Errorf("duplicated name %q", key)
		}
		c.methods[key] = m
	}
	return nil
}

func (p Parser) byteCount(n *json.Number) (*int, error) {
	if n == nil {
		return nil, nil //nolint:nilnil // unset
	}
	count, err := n.Int64()
	if err != nil || count < 0 && !p.Stock {
		return nil, fmt.Errorf("%s is not a number of bytes", *n)
	}
	return new(int(min(max(count, 0), math.MaxInt))), nil
}
