// Package serviceconfig parses gRPC service configs (gRFCs A2, A6, A17 and A21)
// and holds the retry throttle that one may ask for. It does not apply them.
package serviceconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/pickfirst"
	_ "google.golang.org/grpc/balancer/roundrobin" // registers round_robin
	grpcconfig "google.golang.org/grpc/serviceconfig"

	"github.com/godwit/godwit/internal/channel/leastrequest"
)

// A Config is a parsed service config. Only its Throttle changes.
type Config struct {
	grpcconfig.Config // nil; lets a resolver hand a Config back in its state

	Balancer       balancer.Builder
	BalancerConfig grpcconfig.LoadBalancingConfig
	// Health is the service whose health is watched, or nil for no checking.
	Health   *string
	Throttle *Throttle // nil for none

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
	HedgingPolicy           *hedgingJSON
}

// Parse parses a service config, capping its policies at maxAttempts.
func Parse(text string, maxAttempts int) (*Config, error) {
	var raw configJSON
	if err := json.Unmarshal([]byte(text), &raw); err != nil {
		return nil, err
	}
	c := &Config{methods: map[string]*Method{}}
	if err := c.chooseBalancer(&raw); err != nil {
		return nil, err
	}
	if raw.HealthCheckConfig != nil {
		c.Health = &raw.HealthCheckConfig.ServiceName
	}
	if t := raw.RetryThrottling; t != nil {
		var err error
		if c.Throttle, err = newThrottle(t.MaxTokens, t.TokenRatio); err != nil {
			return nil, fmt.Errorf("retryThrottling: %w", err)
		}
	}
	for i := range raw.MethodConfig {
		if err := c.addMethod(&raw.MethodConfig[i], maxAttempts); err != nil {
			return nil, fmt.Errorf("methodConfig[%d]: %w", i, err)
		}
	}
	return c, nil
}

// chooseBalancer takes the first policy of the list that is registered.
func (c *Config) chooseBalancer(raw *configJSON) error {
	choices := raw.LoadBalancingConfig
	if choices == nil {
		name := raw.LoadBalancingPolicy
		if name == "" {
			name = pickfirst.Name
		} else if balancer.Get(name) == nil {
			name = strings.ToLower(name) // the field is an enum: ROUND_ROBIN
		}
		choices = []map[string]json.RawMessage{{name: json.RawMessage("{}")}}
	}
	var unknown []string
	for i, choice := range choices {
		if len(choice) != 1 {
			return fmt.Errorf("loadBalancingConfig[%d] names %d policies; it must name one", i, len(choice))
		}
		for name, settings := range choice {
			if c.Balancer = builderOf(name); c.Balancer == nil {
				unknown = append(unknown, name)
				continue
			}
			if parser, ok := c.Balancer.(balancer.ConfigParser); ok {
				var err error
				if c.BalancerConfig, err = parser.ParseConfig(settings); err != nil {
					return fmt.Errorf("config of load balancing policy %q: %w", name, err)
				}
			}
			return nil
		}
	}
	return fmt.Errorf("none of the load balancing policies %q is registered", unknown)
}

// builderOf returns a policy, or nil. Both names of least request must give the
// same one: the channel keeps its balancer while the builder's name stays, and
// hands it the new config.
func builderOf(name string) balancer.Builder {
	if name == "least_request" && balancer.Get(name) == nil {
		name = leastrequest.Name
	}
	builder := balancer.Get(name)
	if builder == nil && name == leastrequest.Name {
		return leastrequest.Builder{}
	}
	return builder
}

func (c *Config) addMethod(raw *methodJSON, maxAttempts int) error {
	m := &Method{WaitForReady: raw.WaitForReady}
	if raw.Timeout != nil && *raw.Timeout >= 0 {
		m.Timeout = (*time.Duration)(raw.Timeout)
	}
	var err error
	if m.MaxRequest, err = byteCount(raw.MaxRequestMessageBytes); err != nil {
		return fmt.Errorf("maxRequestMessageBytes: %w", err)
	}
	if m.MaxResponse, err = byteCount(raw.MaxResponseMessageBytes); err != nil {
		return fmt.Errorf("maxResponseMessageBytes: %w", err)
	}
	switch {
	case raw.RetryPolicy != nil && raw.HedgingPolicy != nil:
		return errors.New("a method may have a retryPolicy or a hedgingPolicy, not both")
	case raw.RetryPolicy != nil:
		if m.Retry, err = raw.RetryPolicy.policy(maxAttempts); err != nil {
			return fmt.Errorf("retryPolicy: %w", err)
		}
	case raw.HedgingPolicy != nil:
		if m.Hedging, err = raw.HedgingPolicy.policy(maxAttempts); err != nil {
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

func byteCount(n *json.Number) (*int, error) {
	if n == nil {
		return nil, nil //nolint:nilnil // unset
	}
	count, err := n.Int64()
	if err != nil || count < 0 {
		return nil, fmt.Errorf("%s is not a number of bytes", *n)
	}
	return new(int(min(count, math.MaxInt))), nil
}
