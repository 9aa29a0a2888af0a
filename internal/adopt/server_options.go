package adopt

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/tap"
)

// ServerOptions are the settings of a stock server, with grpc-go's defaults.
type ServerOptions struct {
	Creds        credentials.TransportCredentials
	Codec        encoding.CodecV2
	Compressor   grpc.Compressor   //nolint:staticcheck // Deprecated options work too.
	Decompressor grpc.Decompressor //nolint:staticcheck // Deprecated options work too.

	// Each interceptor is the whole chain of its kind.
	Unary   grpc.UnaryServerInterceptor
	Stream  grpc.StreamServerInterceptor
	Tap     tap.ServerInHandle
	Stats   []stats.Handler
	Unknown grpc.StreamHandler

	MaxStreams               uint32
	MaxRecvSize, MaxSendSize int
	// MaxHeaderList and HeaderTable are nil unless an option set them.
	MaxHeaderList, HeaderTable *uint32
	Windows                    Windows

	Keepalive         keepalive.ServerParameters
	Enforcement       keepalive.EnforcementPolicy
	ConnectionTimeout time.Duration
	WaitForHandlers   bool
}

// Windows are receive windows. Their sizes count only if they are Static.
type Windows struct {
	Static       bool
	Stream, Conn int32
}

func readServerOptions(f *fields) ServerOptions {
	o := ServerOptions{
		Creds:        *at[credentials.TransportCredentials](f, "creds"),
		Codec:        withName(as[baseCodec](f, "codec")),
		Compressor:   *at[grpc.Compressor](f, "cp"),   //nolint:staticcheck // Deprecated options work too.
		Decompressor: *at[grpc.Decompressor](f, "dc"), //nolint:staticcheck // Deprecated options work too.

		Unary:  *at[grpc.UnaryServerInterceptor](f, "unaryInt"),
		Stream: *at[grpc.StreamServerInterceptor](f, "streamInt"),
		Tap:    *at[tap.ServerInHandle](f, "inTapHandle"),
		Stats:  *at[[]stats.Handler](f, "statsHandlers"),

		MaxStreams:    *at[uint32](f, "maxConcurrentStreams"),
		MaxRecvSize:   *at[int](f, "maxReceiveMessageSize"),
		MaxSendSize:   *at[int](f, "maxSendMessageSize"),
		MaxHeaderList: *at[*uint32](f, "maxHeaderListSize"),
		HeaderTable:   *at[*uint32](f, "headerTableSize"),
		Windows: Windows{
			Static: *at[bool](f, "staticWindowSize"),
			Stream: *at[int32](f, "initialWindowSize"),
			Conn:   *at[int32](f, "initialConnWindowSize"),
		},

		Keepalive: plain[keepalive.ServerParameters](f, "keepaliveParams",
			"MaxConnectionIdle", "MaxConnectionAge", "MaxConnectionAgeGrace", "Time", "Timeout"),
		Enforcement:       plain[keepalive.EnforcementPolicy](f, "keepalivePolicy", "MinTime", "PermitWithoutStream"),
		ConnectionTimeout: *at[time.Duration](f, "connectionTimeout"),
		WaitForHandlers:   *at[bool](f, "waitForHandlers"),
	}
	if unknown := *at[*grpc.StreamDesc](f, "unknownStreamDesc"); unknown != nil {
		o.Unknown = unknown.Handler
	}
	if o.ConnectionTimeout <= 0 {
		f.fail(unsupported("a ConnectionTimeout that fails every connection"))
	}
	// NewServer has joined these into unaryInt and streamInt.
	f.skip("chainUnaryInts", "chainStreamInts")
	// The engine has buffers and workers of its own.
	f.skip("writeBufferSize", "readBufferSize", "sharedWriteBuffer", "bufferPool", "numServerWorkers")
	f.refuse("binaryLogger", "binary logging")
	f.refuse("streamWrapper", "xDS filters")
	f.refuseRest()
	return o
}

// A baseCodec is what grpc-go makes of a codec of any of its three interfaces.
type baseCodec interface {
	Marshal(message any) (mem.BufferSlice, error)
	Unmarshal(data mem.BufferSlice, message any) error
}

// An unnamedCodec comes from grpc.CustomCodec, which keeps no name.
type unnamedCodec struct{ baseCodec }

func (unnamedCodec) Name() string { return "proto" }

func withName(codec baseCodec) encoding.CodecV2 {
	switch codec := codec.(type) {
	case nil:
		return nil
	case encoding.CodecV2:
		return codec
	default:
		return unnamedCodec{codec}
	}
}
