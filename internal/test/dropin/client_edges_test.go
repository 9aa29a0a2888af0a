package dropin

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

// A clientSetup is what both grpc-go's and the native API can be given.
type clientSetup struct {
	creds    credentials.TransportCredentials
	bearer   credentials.PerRPCCredentials
	stats    stats.Handler
	resolver resolver.Builder
	dialer   func(context.Context, string) (net.Conn, error)
	unary    grpc.UnaryClientInterceptor
	stream   grpc.StreamClientInterceptor
	config   string
	idle     time.Duration
	params   *grpc.ConnectParams
}

type client interface {
	grpc.ClientConnInterface
	Connect()
	GetState() connectivity.State
	WaitForStateChange(context.Context, connectivity.State) bool
	Close() error
}

// An opener returns a client until the test ends.
type opener func(t *testing.T, target string, setup clientSetup) client

// both is one option in each API.
type both struct {
	stock  grpc.DialOption
	native godwit.DialOption
}

func (s clientSetup) options() []both {
	if s.creds == nil {
		s.creds = insecure.NewCredentials()
	}
	options := []both{
		{grpc.WithTransportCredentials(s.creds), godwit.WithTransportCredentials(s.creds)},
		{grpc.WithContextDialer(s.dialer), godwit.WithContextDialer(s.dialer)},
		{grpc.WithUnaryInterceptor(s.unary), godwit.WithUnaryInterceptor(s.unary)},
		{grpc.WithStreamInterceptor(s.stream), godwit.WithStreamInterceptor(s.stream)},
		{grpc.WithIdleTimeout(s.idle), godwit.WithIdleTimeout(s.idle)},
	}
	if s.bearer != nil {
		options = append(options, both{grpc.WithPerRPCCredentials(s.bearer), godwit.WithPerRPCCredentials(s.bearer)})
	}
	if s.stats != nil {
		options = append(options, both{grpc.WithStatsHandler(s.stats), godwit.WithStatsHandler(s.stats)})
	}
	if s.resolver != nil {
		options = append(options, both{grpc.WithResolvers(s.resolver), godwit.WithResolvers(s.resolver)})
	}
	if s.config != "" {
		options = append(options, both{grpc.WithDefaultServiceConfig(s.config), godwit.WithDefaultServiceConfig(s.config)})
	}
	if s.params != nil {
		options = append(options, both{grpc.WithConnectParams(*s.params), godwit.WithConnectParams(*s.params)})
	}
	return options
}

func openWith(dial dialFunc) opener {
	return func(t *testing.T, target string, setup clientSetup) client {
		var options []grpc.DialOption
		for _, option := range setup.options() {
			options = append(options, option.stock)
		}
		return connect(t, dial, target, options...)
	}
}

func openNative(t *testing.T, target string, setup clientSetup) client {
	var options []godwit.DialOption
	for _, option := range setup.options() {
		options = append(options, option.native)
	}
	conn, err := godwit.NewClient(target, options...)
	fixture.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func onGodwitsClients(t *testing.T, test func(*testing.T, opener)) {
	t.Run("NewClientConn", func(t *testing.T) { test(t, openWith(checked(godwit.NewClientConn))) })
	t.Run("NewClient", func(t *testing.T) { test(t, openNative) })
}

func onEveryClient(t *testing.T, test func(*testing.T, opener)) {
	t.Run("grpc-go", func(t *testing.T) { test(t, openWith(grpc.NewClient)) })
	onGodwitsClients(t, test)
}

func TestCloseFromACallback(t *testing.T) {
	onEvent := func(event stats.ConnStats, f func()) clientSetup {
		return clientSetup{stats: &hooks{conn: func(got stats.ConnStats) {
			if reflect.TypeOf(got) == reflect.TypeOf(event) {
				f()
			}
		}}}
	}
	for name, setup := range map[string]func(closeClient func()) clientSetup{
		"ConnBegin": func(f func()) clientSetup { return onEvent(new(stats.ConnBegin), f) },
		"ConnEnd":   func(f func()) clientSetup { return onEvent(new(stats.ConnEnd), f) },
		"handshake": func(f func()) clientSetup {
			return clientSetup{creds: shaking(func(raw net.Conn) (net.Conn, error) { f(); return raw, nil })}
		},
		"dialer": func(f func()) clientSetup {
			return clientSetup{dialer: func(_ context.Context, address string) (net.Conn, error) { f(); return net.Dial("tcp", address) }}
		},
		"per-call credentials": func(f func()) clientSetup {
			return clientSetup{bearer: bearer{name: "token", asked: func(context.Context) { f() }}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryClient(t, func(t *testing.T, open opener) {
				s, closed := newStock(), make(chan struct{})
				var conn client
				conn = open(t, "passthrough:///"+start(t, (*grpc.Server).Serve, s), setup(sync.OnceFunc(func() {
					_ = conn.Close()
					close(closed)
				})))
				_ = echo(fixture.Context(t), conn)
				s.Stop()
				fixture.Await(t, closed, "Close")
				equal(t, "the state", conn.GetState(), connectivity.Shutdown)
			})
		})
	}
}

func TestCloseAgainFromTheConnEndThatCloseCauses(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		var conn client
		nested := make(chan error, 1)
		conn = open(t, stockTarget(t), clientSetup{stats: &hooks{conn: func(event stats.ConnStats) {
			if _, ended := event.(*stats.ConnEnd); ended {
				nested <- conn.Close()
			}
		}}})
		fixture.OK(t, echo(fixture.Context(t), conn))
		fixture.Await(t, background(func() { _ = conn.Close() }), "Close")
		equal(t, "ConnEnd came before Close returned", len(nested), 1)
	})
}

// A deafConn is a tunnel whose Close does not interrupt its reader.
type deafConn struct{ net.Conn }

func (deafConn) Close() error { return nil }

func TestCloseDoesNotWaitForEverForAReader(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		target := stockTarget(t)
		conn := open(t, target, clientSetup{dialer: func(_ context.Context, address string) (net.Conn, error) {
			socket, err := net.Dial("tcp", address)
			t.Cleanup(func() { _ = socket.Close() })
			return deafConn{socket}, err
		}})
		fixture.OK(t, echo(fixture.Context(t), conn))
		fixture.Await(t, background(func() { _ = conn.Close() }), "Close")
	})
}

func TestAnInterceptorMayChooseAnotherConnection(t *testing.T) {
	onBothClients(t, func(t *testing.T, dialOther dialFunc) {
		// The other connection's own interceptors and defaults do not apply.
		other := connect(t, dialOther, stockTarget(t), grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(1)),
			grpc.WithUnaryInterceptor(func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
				return io.ErrNoProgress
			}))
		reroute := clientSetup{
			unary: func(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
				return invoke(ctx, method, request, reply, other, options...)
			},
			stream: func(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
				return open(ctx, desc, other, method, options...)
			},
		}
		dead := "passthrough:///" + deadAddress(t)
		onGodwitsClients(t, func(t *testing.T, open opener) {
			conn := open(t, dead, reroute)
			fixture.OK(t, echo(fixture.Context(t), conn))
			fixture.OK(t, echoStream(fixture.Context(t), conn))
		})
		err := echo(fixture.Context(t), openWith(grpc.NewClient)(t, dead, reroute))
		if _, stock := godwit.ClientOf(other); stock != nil {
			fixture.OK(t, err)
		} else {
			wantError(t, err, "make both with Godwit")
		}
	})
}

func TestPlugInsAreGivenWhatGRPCGoGivesThem(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		spy, seen := spyOnMetadata()
		tenant := metadata.Pairs("tenant", "a")
		r := resolving("test")
		r.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: start(t, (*grpc.Server).Serve, newStock(spy)), Metadata: &tenant}}}) //nolint:staticcheck // Resolvers still set it.
		var connection, attempt, asked context.Context
		var header *stats.OutHeader
		conn := open(t, "test:///orders", clientSetup{
			resolver: r,
			bearer:   bearer{name: "token", asked: func(ctx context.Context) { asked = ctx }},
			stats: &hooks{
				tagConn: func(ctx context.Context) context.Context { connection = ctx; return ctx },
				tagRPC:  func(ctx context.Context) context.Context { attempt = ctx; return ctx },
				rpc: func(event stats.RPCStats) {
					if out, ok := event.(*stats.OutHeader); ok {
						header = out
					}
				},
			},
		})
		fixture.OK(t, echo(t.Context(), conn))
		equal(t, "the address's metadata", strings.Join((<-seen)["tenant"], ","), "a")
		if authority := reflect.ValueOf(*header).FieldByName("Authority"); authority.IsValid() { // It came in version 1.85.
			equal(t, "OutHeader.Authority", authority.String(), "orders")
		}
		_, hasPeer := peer.FromContext(asked)
		equal(t, "the credentials have a peer", hasPeer, true)
		fixture.Await(t, attempt.Done(), "the attempt's context to end")
		fixture.Await(t, asked.Done(), "the credentials' context to end")
		equal(t, "the connection's context before Close", connection.Err(), nil)
		fixture.OK(t, conn.Close())
		fixture.Await(t, connection.Done(), "the connection's context to end")
	})
}

func TestCredentialsThatSayNothingOfSecurityMayCarryTokens(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		silent := shaking(func(raw net.Conn) (net.Conn, error) { return raw, nil })
		fixture.OK(t, echo(fixture.Context(t), open(t, stockTarget(t), clientSetup{creds: silent, bearer: bearer{name: "token", secure: true}})))
	})
}

func TestConnectBuildsTheResolver(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		for range 20 {
			r := resolving("test")
			open(t, "test:///echo", clientSetup{resolver: r}).Connect()
			fixture.OK(t, r.CC().ParseServiceConfig("{}").Err)
		}
	})
}

// An alias passes on the addresses of grpc-go's unix resolver under a scheme of its own.
type alias struct{ resolver.Builder }

func (alias) Scheme() string { return "alias" }

func TestAResolverMayPassOnUnixAddresses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", path)
	fixture.OK(t, err)
	startOn(t, (*grpc.Server).Serve, newStock(), l)
	onEveryClient(t, func(t *testing.T, open opener) {
		fixture.OK(t, echo(fixture.Context(t), open(t, "alias://"+path, clientSetup{resolver: alias{resolver.Get("unix")}})))
	})
}

// A configSource is a resolver that gives whichever config it has when it is built.
type configSource struct {
	*countedResolver
	address string
	config  atomic.Value
}

func (s *configSource) Build(_ resolver.Target, cc resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	config := cc.ParseServiceConfig(s.config.Load().(string))
	_ = cc.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: s.address}}, ServiceConfig: config})
	return s, nil
}

func TestTheLastGoodConfigOutlivesIdleness(t *testing.T) {
	onEveryClient(t, func(t *testing.T, open opener) {
		r := &configSource{countedResolver: resolving("test"), address: start(t, (*grpc.Server).Serve, newStock())}
		r.config.Store(`{"methodConfig":[{"name":[{}],"maxRequestMessageBytes":100}]}`)
		conn := open(t, "test:///echo", clientSetup{resolver: r, idle: 20 * time.Millisecond})
		fixture.OK(t, echo(fixture.Context(t), conn))
		r.config.Store(`{"methodConfig":"oops"}`)
		awaitState(t, conn, connectivity.Idle)
		fixture.OK(t, echo(fixture.Context(t), conn))
		wantCode(t, echoBytes(fixture.Context(t), conn, 200), codes.ResourceExhausted)
	})
}

func TestStatusCodesInAConfigMayHaveAnyCase(t *testing.T) {
	config := `{"methodConfig":[{"name":[{}],"hedgingPolicy":{"maxAttempts":2,"hedgingDelay":"60s","nonFatalStatusCodes":["unavailable"]}}]}`
	onEveryClient(t, func(t *testing.T, open opener) {
		fixture.OK(t, echo(fixture.Context(t), open(t, stockTarget(t), clientSetup{config: config})))
	})
}

// A nosyPolicy is pick_first that shows the test what it is given.
type nosyPolicy struct{}

var nosed = make(chan balancer.ClientConn, 1)

func init() { balancer.Register(nosyPolicy{}) }

func (nosyPolicy) Name() string { return "nosy" }

func (nosyPolicy) Build(cc balancer.ClientConn, options balancer.BuildOptions) balancer.Balancer {
	nosed <- cc
	return balancer.Get(pickfirst.Name).Build(cc, options)
}

// A method that grpc-go adds to one of these interfaces is promoted from the embedded value.
func TestNoInterfaceOfGRPCGosIsEmbeddedAsNil(t *testing.T) {
	r := resolving("test", deadAddress(t))
	openNative(t, "test:///echo", clientSetup{resolver: r, config: `{"loadBalancingConfig":[{"nosy":{}}]}`}).Connect()
	policy := fixture.Await(t, nosed, "the balancer")
	subConn, err := policy.NewSubConn([]resolver.Address{{Addr: "unused"}}, balancer.NewSubConnOptions{StateListener: func(balancer.SubConnState) {}}) //nolint:staticcheck // One address is the use that remains.
	fixture.OK(t, err)
	for _, given := range []any{r.CC(), policy, subConn} {
		embedded := reflect.ValueOf(given).Elem().Field(0)
		equal(t, "the kind of the first field", embedded.Kind(), reflect.Interface)
		if embedded.IsNil() {
			t.Errorf("%T embeds a nil %v", given, embedded.Type())
		}
	}
}
