package adopt

import (
	"cmp"
	"context"
	"net"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"
)

// DialOptions are the settings of a stock client, with grpc-go's defaults.
type DialOptions struct {
	// These three are what grpc-go made of the target.
	Target    resolver.Target
	Resolver  resolver.Builder
	Authority string
	// FixedAuthority is WithAuthority's, which wins over the names of addresses.
	FixedAuthority string

	Creds     credentials.TransportCredentials
	Bundle    credentials.Bundle
	CallCreds []credentials.PerRPCCredentials

	// Each interceptor is the whole chain of its kind.
	Unary        grpc.UnaryClientInterceptor
	Stream       grpc.StreamClientInterceptor
	Stats        []stats.Handler
	CallOptions  []grpc.CallOption
	Compressor   grpc.Compressor   //nolint:staticcheck // Deprecated options work too.
	Decompressor grpc.Decompressor //nolint:staticcheck // Deprecated options work too.
	UserAgent    string

	ServiceConfig                                          *string
	DisableServiceConfig, DisableRetry, DisableHealthCheck bool
	MaxAttempts                                            int
	Provider                                               ConnProvider

	Dialer             func(context.Context, string) (net.Conn, error)
	UseProxy, LocalDNS bool
	Backoff            backoff.Config
	MinConnectTimeout  func() time.Duration // It is nil for the default.
	Keepalive          keepalive.ClientParameters
	IdleTimeout        time.Duration
	Windows            Windows
	MaxHeaderList      uint32

	Blocking Blocking
}

// Blocking is what only Dial and DialContext obey.
type Blocking struct {
	Block, ReturnLastError, FailOnNonTemporary bool
	Timeout                                    time.Duration
}

// ReadClient checks and reads a stock client, which it leaves as it was.
func ReadClient(stock *grpc.ClientConn) (*DialOptions, error) {
	o, found := surveyClient(stock)
	if err := cmp.Or(found.err, checkProcess()); err != nil {
		return nil, err
	}
	if usesXDS(stock.Target(), o.Resolver) {
		return nil, unsupported("xDS targets")
	}
	return o, nil
}

func surveyClient(stock *grpc.ClientConn) (*DialOptions, *survey) {
	f := open(reflect.ValueOf(stock))
	o := &DialOptions{
		Target:    *at[resolver.Target](f, "parsedTarget"),
		Resolver:  *at[resolver.Builder](f, "resolverBuilder"),
		Authority: *at[string](f, "authority"),
	}
	o.read(f.inner("dopts"))
	return o, f.survey
}

func (o *DialOptions) read(f *fields) {
	o.FixedAuthority = *at[string](f, "authority")
	o.Unary = *at[grpc.UnaryClientInterceptor](f, "unaryInt")
	o.Stream = *at[grpc.StreamClientInterceptor](f, "streamInt")
	o.CallOptions = *at[[]grpc.CallOption](f, "callOptions")
	o.Compressor = *at[grpc.Compressor](f, "compressorV0") //nolint:staticcheck // Deprecated options work too.
	o.Decompressor = *at[grpc.Decompressor](f, "dc")       //nolint:staticcheck // Deprecated options work too.

	o.ServiceConfig = *at[*string](f, "defaultServiceConfigRawJSON")
	o.DisableServiceConfig = *at[bool](f, "disableServiceConfig")
	o.DisableRetry = *at[bool](f, "disableRetry")
	o.DisableHealthCheck = *at[bool](f, "disableHealthCheck")
	o.MaxAttempts = *at[int](f, "maxCallAttempts")
	o.Provider = readProvider(f)

	o.UseProxy = *at[bool](f, "useProxy")
	o.LocalDNS = *at[bool](f, "enableLocalDNSResolution")
	o.Backoff = readBackoff(f)
	o.MinConnectTimeout = *at[func() time.Duration](f, "minConnectTimeout")
	o.IdleTimeout = *at[time.Duration](f, "idleTimeout")

	o.Blocking.Block = *at[bool](f, "block")
	o.Blocking.ReturnLastError = *at[bool](f, "returnLastError")
	o.Blocking.Timeout = *at[time.Duration](f, "timeout")

	o.readTransport(f.inner("copts"))
	// NewClient has already made what is read above, or its place in channelz, from these.
	f.skip("chainUnaryInts", "chainStreamInts", "defaultServiceConfig", "resolvers", "defaultScheme", "channelzParent")
	f.refuse("binaryLogger", "binary logging")
	f.refuseRest()
}

func (o *DialOptions) readTransport(f *fields) {
	o.Creds = *at[credentials.TransportCredentials](f, "TransportCredentials")
	o.Bundle = *at[credentials.Bundle](f, "CredsBundle")
	o.CallCreds = *at[[]credentials.PerRPCCredentials](f, "PerRPCCredentials")
	o.Stats = *at[[]stats.Handler](f, "StatsHandlers")
	o.UserAgent = *at[string](f, "UserAgent")
	o.Dialer = *at[func(context.Context, string) (net.Conn, error)](f, "Dialer")
	o.Blocking.FailOnNonTemporary = *at[bool](f, "FailOnNonTempDialError")
	o.Keepalive = plain[keepalive.ClientParameters](f, "KeepaliveParams", "Time", "Timeout", "PermitWithoutStream")
	o.Windows = Windows{
		Static: *at[bool](f, "StaticWindowSize"),
		Stream: *at[int32](f, "InitialWindowSize"),
		Conn:   *at[int32](f, "InitialConnWindowSize"),
	}
	o.MaxHeaderList = DefaultHeaderList()
	if limit := *at[*uint32](f, "MaxHeaderListSize"); limit != nil {
		o.MaxHeaderList = *limit
	}
	// The engine has buffers of its own, and no option sets the parent.
	f.skip("WriteBufferSize", "ReadBufferSize", "SharedWriteBuffer", "BufferPool", "ChannelzParent")
	f.refuseRest()
}

func readBackoff(options *fields) backoff.Config {
	strategy := reflect.ValueOf(as[interface{ Backoff(int) time.Duration }](options, "bs"))
	if !strategy.IsValid() {
		options.mismatch("bs", "is nil")
		return backoff.Config{}
	}
	// The value in an interface has no address, and its copy does.
	exponential := reflect.New(strategy.Type())
	exponential.Elem().Set(strategy)
	f := options.open(exponential)
	config := plain[backoff.Config](f, "Config", "BaseDelay", "Multiplier", "Jitter", "MaxDelay")
	f.refuseRest()
	return config
}

// usesXDS also recognises grpc-go's xDS resolver under a scheme of the user's.
func usesXDS(target string, builder resolver.Builder) bool {
	t := reflect.TypeOf(builder)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if strings.HasPrefix(t.PkgPath(), grpcPackage+"/") && strings.Contains(t.PkgPath(), "/xds") {
		return true
	}
	return builder.Scheme() == "xds" || strings.HasPrefix(target, "xds:/") || strings.HasPrefix(target, "google-c2p:/")
}
