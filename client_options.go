package godwit

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
)

// A DialOption configures a [ClientConn]. Those with grpc-go's names have its
// meanings. A nil one does nothing.
type DialOption interface {
	clientOption
}

// A clientOption keeps the engine's type out of the package's documentation.
type clientOption interface{ client.Option }

// JoinDialOptions returns one option that is all of the given ones, in order. It
// lets a package offer a single option that needs several.
func JoinDialOptions(options ...DialOption) DialOption {
	options = slices.Clone(options)
	return client.OptionFunc(func(c *client.Config) {
		for _, option := range options {
			c.Apply(option)
		}
	})
}

// userAgent ends the user-agent of every request.
const userAgent = "grpc-go-godwit"

// The bounds that grpc-go and gRFC A8 put on keepalive.
const (
	minClientKeepalive            = 10 * time.Second
	defaultClientKeepaliveTimeout = 20 * time.Second
)

func badDialOption(format string, args ...any) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Errs = append(c.Errs, fmt.Errorf(format, args...)) })
}

// WithTransportCredentials secures connections, for example with TLS. A client
// needs credentials; insecure.NewCredentials chooses plaintext.
func WithTransportCredentials(creds credentials.TransportCredentials) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.Credentials = creds })
}

// WithCredentialsBundle sets transport and per-call credentials together.
func WithCredentialsBundle(bundle credentials.Bundle) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.Bundle = bundle })
}

// WithPerRPCCredentials adds credentials that are sent with every call.
func WithPerRPCCredentials(creds credentials.PerRPCCredentials) DialOption {
	if creds == nil {
		return badDialOption("WithPerRPCCredentials: the credentials are nil")
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.CallCredentials = append(c.Channel.CallCredentials, creds) })
}

// WithUnaryInterceptor sets the interceptor that unary calls meet first. The
// *grpc.ClientConn that it receives is the one that [ClientConn.GRPCConn] returns.
func WithUnaryInterceptor(interceptor grpc.UnaryClientInterceptor) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Unary = interceptor })
}

// WithChainUnaryInterceptor adds interceptors of unary calls, outermost first.
func WithChainUnaryInterceptor(interceptors ...grpc.UnaryClientInterceptor) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.UnaryChain = append(c.UnaryChain, interceptors...) })
}

// WithStreamInterceptor sets the interceptor that streaming calls meet first.
func WithStreamInterceptor(interceptor grpc.StreamClientInterceptor) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Stream = interceptor })
}

// WithChainStreamInterceptor adds interceptors of streaming calls, outermost first.
func WithChainStreamInterceptor(interceptors ...grpc.StreamClientInterceptor) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.StreamChain = append(c.StreamChain, interceptors...) })
}

// WithStatsHandler adds a handler that is told of every connection and attempt.
func WithStatsHandler(handler stats.Handler) DialOption {
	if handler == nil {
		return badDialOption("WithStatsHandler: the handler is nil")
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.Stats = append(c.Channel.Stats, handler) })
}

// WithLogger sets where the client logs. Lost connections and failures to resolve or
// to connect are logged at debug level. An invalid service config is a warning, and
// a server's complaint of too many pings is an error. The default is slog.Default.
func WithLogger(l *slog.Logger) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.Logger = l })
}

// WithDefaultCallOptions adds options to every call, before its own.
func WithDefaultCallOptions(opts ...grpc.CallOption) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.CallOptions = append(c.CallOptions, opts...) })
}

// WithDefaultServiceConfig sets the service config, in JSON, that applies unless
// the resolver supplies one.
func WithDefaultServiceConfig(config string) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.ServiceConfig = &config })
}

// WithDisableServiceConfig ignores service configs from the resolver.
func WithDisableServiceConfig() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.DisableServiceConfig = true })
}

// WithDisableRetry ignores the service config's retry and hedging policies. Calls
// that no server has processed are still repeated.
func WithDisableRetry() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.DisableRetry = true })
}

// WithMaxCallAttempts caps the maxAttempts of retry and hedging policies. The
// default, and the meaning of a value below 2, is 5.
func WithMaxCallAttempts(n int) DialOption {
	return client.OptionFunc(func(c *client.Config) {
		c.Channel.MaxAttempts = n
		if n < 2 {
			c.Channel.MaxAttempts = channel.DefaultConfig().MaxAttempts
		}
	})
}

// WithDisableHealthCheck ignores the service config's healthCheckConfig.
func WithDisableHealthCheck() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.DisableHealthCheck = true })
}

// WithKeepaliveParams pings the server after params.Time, at least 10 s, of
// silence, and closes the connection if no answer comes within params.Timeout,
// which defaults to 20 s. Without the option the client sends no such pings.
func WithKeepaliveParams(params keepalive.ClientParameters) DialOption {
	params.Time = finite(max(params.Time, minClientKeepalive))
	if params.Timeout <= 0 {
		params.Timeout = defaultClientKeepaliveTimeout
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.Keepalive = params })
}

// WithAuthority sets the :authority of calls and the server name that TLS checks.
func WithAuthority(authority string) DialOption {
	if strings.ContainsFunc(authority, isControl) {
		return badDialOption("WithAuthority: %q has a control character", authority)
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.Authority = authority })
}

// WithUserAgent puts s before Godwit's own name in the user-agent of calls.
func WithUserAgent(s string) DialOption {
	if strings.ContainsFunc(s, isControl) {
		return badDialOption("WithUserAgent: %q has a control character", s)
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.UserAgent = strings.TrimSpace(s + " " + userAgent) })
}

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

// WithContextDialer opens sockets with dial, and turns off the use of a proxy.
// Unless the target's scheme is passthrough, dial is given resolved addresses.
func WithContextDialer(dial func(context.Context, string) (net.Conn, error)) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.Dialer = dial })
}

// WithConnectParams sets the backoff between connection attempts, and the least
// time that each is given.
func WithConnectParams(params grpc.ConnectParams) DialOption {
	return client.OptionFunc(func(c *client.Config) {
		c.Channel.Backoff, c.Channel.MinConnectTimeout = params.Backoff, params.MinConnectTimeout
	})
}

// WithResolvers adds resolvers for this client alone. They win over registered ones.
func WithResolvers(builders ...resolver.Builder) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.Resolvers = append(c.Channel.Resolvers, builders...) })
}

// WithClientConnProvider makes provider, a grpc.ClientConnProvider, available to
// load balancing policies. It needs grpc-go 1.86 or later.
func WithClientConnProvider(provider func(key string) (cc grpc.ClientConnInterface, cancel func(), err error)) DialOption {
	if provider == nil {
		return client.OptionFunc(func(c *client.Config) { c.Channel.ConnProvider = nil })
	}
	attribute, err := adopt.ProviderAttribute(provider)
	if err != nil {
		return badDialOption("WithClientConnProvider: %w", err)
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.ConnProvider = attribute })
}

// WithIdleTimeout closes the resolver, the balancer and the connections after d
// without a call; the next call opens them again. The default is 30 minutes, and
// zero means never.
func WithIdleTimeout(d time.Duration) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.IdleTimeout = d })
}

// WithNoProxy ignores HTTPS_PROXY.
func WithNoProxy() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.NoProxy = true })
}

// WithLocalDNSResolution resolves a dns target here even when a proxy is used,
// and asks the proxy for the addresses.
func WithLocalDNSResolution() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Channel.LocalDNS = true })
}

// WithInitialWindowSize fixes each stream's receive window at size bytes, at
// least 64 KiB. Windows then no longer adapt to the path, and the connection's is
// 64 KiB unless it is set too.
func WithInitialWindowSize(size int32) DialOption { return WithStaticStreamWindowSize(size) }

// WithInitialConnWindowSize fixes each connection's receive window at size
// bytes, at least 64 KiB. Windows then no longer adapt to the path, and each
// stream's is 64 KiB unless it is set too.
func WithInitialConnWindowSize(size int32) DialOption { return WithStaticConnWindowSize(size) }

// WithStaticStreamWindowSize is [WithInitialWindowSize].
func WithStaticStreamWindowSize(size int32) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.StreamWindow = max(int(size), 1) })
}

// WithStaticConnWindowSize is [WithInitialConnWindowSize].
func WithStaticConnWindowSize(size int32) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.ConnWindow = max(int(size), 1) })
}

// WithMaxHeaderListSize bounds a response's header or trailers. The default is 1 MiB.
func WithMaxHeaderListSize(size uint32) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.MaxHeaderListSize = int(max(min(size, math.MaxInt32), 1)) })
}

// WithMaxConnectionsPerAddress lets the client keep up to n connections to one
// address, opening another when all are at the server's limit of concurrent
// streams. With the default, 1, calls wait for a stream to end.
func WithMaxConnectionsPerAddress(n int) DialOption {
	if n < 1 {
		return badDialOption("WithMaxConnectionsPerAddress: %d is less than 1", n)
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.MaxConnections = n })
}

// WithResolveInterval resolves the target again every d, so that a balancer finds
// backends that were added. By default that happens only when a connection ends
// or cannot be made.
func WithResolveInterval(d time.Duration) DialOption {
	if d <= 0 {
		return badDialOption("WithResolveInterval: %v is not positive", d)
	}
	return client.OptionFunc(func(c *client.Config) { c.Channel.Reresolve = d })
}
