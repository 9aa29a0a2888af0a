package conformance_test

import (
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// The provider's tests are here because the library's must compile on versions of grpc-go that have none.

// An askingPolicy is pick_first that uses its client's provider first.
type askingPolicy struct{ balancer.Balancer }

func init() { balancer.Register(askingPolicy{}) }

func (askingPolicy) Name() string { return "asking" }

func (askingPolicy) Build(cc balancer.ClientConn, opts balancer.BuildOptions) balancer.Balancer {
	return askingPolicy{balancer.Get(pickfirst.Name).Build(cc, opts)}
}

func (p askingPolicy) UpdateClientConnState(state balancer.ClientConnState) error {
	provider := grpc.ClientConnProviderFromResolverState(state.ResolverState)
	if provider == nil {
		p.ResolverError(errors.New("the balancer was given no provider"))
		return balancer.ErrBadResolverState
	}
	if _, _, err := provider("key"); err != nil {
		return err
	}
	return p.Balancer.UpdateClientConnState(state)
}

func TestBalancersAreGivenTheClientConnProvider(t *testing.T) {
	s := godwit.NewServer()
	demo.Register(s)
	target, config := "passthrough:///"+serve(t, s), `{"loadBalancingConfig":[{"asking":{}}]}`
	keys := make(chan string, 8)
	var provider grpc.ClientConnProvider = func(key string) (grpc.ClientConnInterface, func(), error) {
		keys <- key
		return nil, func() {}, nil
	}
	native, err := godwit.NewClient(target, godwit.WithTransportCredentials(insecure.NewCredentials()),
		godwit.WithDefaultServiceConfig(config), godwit.WithClientConnProvider(provider))
	if err != nil {
		t.Fatal(err)
	}
	defer native.Close()
	dropIn, err := godwit.NewClientConn(target, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(config), grpc.WithClientConnProvider(provider))
	if err != nil {
		t.Fatal(err)
	}
	defer dropIn.Close()
	if _, err := godwit.ClientOf(dropIn); err != nil {
		t.Fatal(err)
	}
	for _, conn := range []grpc.ClientConnInterface{native, dropIn} {
		if _, err := echopb.NewEchoClient(conn).Unary(testContext(t), hello); err != nil {
			t.Fatalf("%T: %v", conn, err)
		}
		if len(keys) != 1 || <-keys != "key" {
			t.Errorf("%T: the provider was not used once", conn)
		}
	}
}
