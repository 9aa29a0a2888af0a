package godwit

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/server"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A ServerOption configures a [Server]. Those with grpc-go's names have its
// meanings. A nil one does nothing.
type ServerOption interface {
	applyToServer(*serverOptions)
}

type serverOption func(*serverOptions)

func (f serverOption) applyToServer(o *serverOptions) { f(o) }

// An anyEngineOption asks for nothing that grpc-go's own engine could fail to give.
type anyEngineOption func(*serverOptions)

func (f anyEngineOption) applyToServer(o *serverOptions) { f(o) }

// JoinServerOptions returns one option that is all of the given ones, in order. It
// lets a package offer a single option that needs several.
func JoinServerOptions(options ...ServerOption) ServerOption {
	return joinedOptions(slices.Clone(options))
}

type joinedOptions []ServerOption

func (j joinedOptions) applyToServer(o *serverOptions) { o.apply(j) }

type serverOptions struct {
	server.Config

	unary  grpc.UnaryServerInterceptor
	stream grpc.StreamServerInterceptor

	http      httpOptions
	protocols []Protocol

	faults []error // of options that contradict each other
}

func defaultServerOptions() serverOptions {
	return serverOptions{Config: server.Config{
		Call:              call.Config{MaxRecvSize: defaultMaxRecvSize, MaxSendSize: math.MaxInt32},
		Conn:              mux.Config{Time: defaultKeepaliveTime, Timeout: defaultKeepaliveTimeout, MinPingInterval: defaultMinPingInterval},
		ConnectionTimeout: defaultConnectionTimeout,
	}}
}

func (o *serverOptions) apply(options []ServerOption) {
	for _, option := range options {
		if option != nil {
			option.applyToServer(o)
		}
	}
}

func (o *serverOptions) refuse(why string) { o.faults = append(o.faults, errors.New("godwit: "+why)) }

// finish derives what follows from the options together, and returns their first fault.
func (o *serverOptions) finish() error {
	if o.Call.Logger == nil {
		o.Call.Logger = slog.Default()
	}
	if o.unary != nil {
		o.Call.Unary = append([]grpc.UnaryServerInterceptor{o.unary}, o.Call.Unary...)
	}
	if o.stream != nil {
		o.Call.Stream = append([]grpc.StreamServerInterceptor{o.stream}, o.Call.Stream...)
	}
	if o.TLS != nil && o.Creds != nil {
		o.refuse("Creds and TLSConfig may not both be given")
	}
	o.Lean = o.speaks(Lean)
	o.checkWeb()
	o.finishWeb()
	return cmp.Or(o.faults...)
}

// Protocols adds protocols to the server's port. GRPC is always served. Every
// protocol passes through the same interceptors, stats handlers and limits. [REST]
// has an option of its own, in package rest.
func Protocols(protocols ...Protocol) ServerOption {
	for _, p := range protocols {
		if p == REST {
			panic("godwit: Protocols: turn REST on with rest.ServerOption")
		}
		if p < GRPC || p > Lean {
			panic("godwit: Protocols: unknown " + p.String())
		}
	}
	return serverOption(func(o *serverOptions) { o.protocols = append(o.protocols, protocols...) })
}

// Creds secures connections with c. credentials.NewTLS admits only HTTP/2
// clients; [TLSConfig] admits HTTP/1.1 too.
func Creds(c credentials.TransportCredentials) ServerOption {
	return serverOption(func(o *serverOptions) { o.Creds = c })
}

// TLSConfig secures connections with a copy of config, for every protocol on the
// port. Handlers find a credentials.TLSInfo in their peer, as with [Creds].
func TLSConfig(config *tls.Config) ServerOption {
	if config == nil {
		panic("godwit: TLSConfig is nil") // rather than serve in plaintext by mistake
	}
	return serverOption(func(o *serverOptions) { o.TLS = config })
}

// UnaryInterceptor sets the outermost interceptor of unary calls. It may be
// given once.
func UnaryInterceptor(i grpc.UnaryServerInterceptor) ServerOption {
	return serverOption(func(o *serverOptions) {
		if o.unary != nil {
			o.refuse("UnaryInterceptor was given twice; use ChainUnaryInterceptor")
		}
		o.unary = i
	})
}

// ChainUnaryInterceptor adds interceptors of unary calls, outermost first.
func ChainUnaryInterceptor(interceptors ...grpc.UnaryServerInterceptor) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.Unary = append(o.Call.Unary, interceptors...) })
}

// StreamInterceptor sets the outermost interceptor of streaming calls. It may be
// given once.
func StreamInterceptor(i grpc.StreamServerInterceptor) ServerOption {
	return serverOption(func(o *serverOptions) {
		if o.stream != nil {
			o.refuse("StreamInterceptor was given twice; use ChainStreamInterceptor")
		}
		o.stream = i
	})
}

// ChainStreamInterceptor adds interceptors of streaming calls, outermost first.
func ChainStreamInterceptor(interceptors ...grpc.StreamServerInterceptor) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.Stream = append(o.Call.Stream, interceptors...) })
}

// StatsHandler adds a handler of call and connection events. A nil one adds nothing.
func StatsHandler(h stats.Handler) ServerOption {
	return serverOption(func(o *serverOptions) {
		if h != nil {
			o.Call.Stats = append(o.Call.Stats, h)
		}
	})
}

// UnknownServiceHandler has h serve every method that is not registered, as a
// bidirectional stream.
func UnknownServiceHandler(h grpc.StreamHandler) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.Unknown = h })
}

// ForceServerCodec uses c for every gRPC call, whatever its content type says.
func ForceServerCodec(c encoding.Codec) ServerOption {
	return serverOption(func(o *serverOptions) {
		o.Call.Codec = nil
		if c != nil {
			o.Call.Codec = codec.FromV1(c)
		}
	})
}

// ForceServerCodecV2 is [ForceServerCodec] for an encoding.CodecV2.
func ForceServerCodecV2(c encoding.CodecV2) ServerOption {
	return serverOption(func(o *serverOptions) {
		o.Call.Codec = nil
		if c != nil {
			o.Call.Codec = codec.FromV2(c)
		}
	})
}

// ReuseMessages returns the request and reply of each successful unary call to
// vtprotobuf's pools, if their types have ReturnToVTPool. Handlers, interceptors
// and stats handlers must then keep neither message nor any part of one, a reply
// must not be shared between calls, and a reply that is not the request itself
// must not share its slices or sub-messages.
func ReuseMessages() ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.ReuseMessages = true })
}

// WaitForHandlers makes Stop wait for the handlers that it has cancelled.
func WaitForHandlers(wait bool) ServerOption {
	return serverOption(func(o *serverOptions) { o.WaitForHandlers = wait })
}

// CrashOnPanic lets a panic in a handler, an interceptor or a stats handler end the
// process, as it does in grpc-go and under [Serve]. By default [NewServer] logs the
// panic and ends the call with code Internal.
func CrashOnPanic() ServerOption {
	return anyEngineOption(func(o *serverOptions) { o.Call.Crash = true })
}

// Logger sets where the server logs: panics as errors, and its peers' faults at
// debug level. The default is slog.Default, and grpclog under [Serve] and [Adopt].
func Logger(l *slog.Logger) ServerOption {
	return anyEngineOption(func(o *serverOptions) { o.Call.Logger = l })
}
