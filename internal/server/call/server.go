// Package call runs one RPC on a server: its context, deadline, metadata,
// messages, interceptors, stats and status. It sees requests only as streams
// and protocols, so every protocol passes through the same code.
package call

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/tap"

	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// Config is what a Server does with every call.
type Config struct {
	Unary   []grpc.UnaryServerInterceptor // outermost first
	Stream  []grpc.StreamServerInterceptor
	Stats   []stats.Handler
	Unknown grpc.StreamHandler // for methods that are not registered
	Codec   codec.Codec        // used whatever the request names
	Logger  *slog.Logger
	Crash   bool // a panic ends the process
	// Activity, if set and on, is told of every call that has a handler.
	Activity *activity.Switch

	// These come only from a stock server.
	Tap                      tap.ServerInHandle
	Compressor, Decompressor encoding.Compressor // of every reply, and of requests that name it
	Tally                    *adopt.Tally
	// StockCodes gives gRPC calls with the wrong number of requests grpc-go's code.
	StockCodes bool

	MaxRecvSize, MaxSendSize int
	ReuseMessages            bool
	BatchAllocation          bool

	// Protocols are offered, in order, each request that is not gRPC.
	Protocols []protocol.Server
	// Each protocol's JSON codec, if set, serves unless the user registered another.
	JSON [protocol.Count]codec.Codec
	// CompressFrom, if positive, is the size from which a web protocol's response is
	// compressed for Accept-Encoding alone.
	CompressFrom int
	// Fallback gets the requests that none claims. Without it they are refused
	// as bad gRPC.
	Fallback stream.Handler
	// FallbackTakesGRPC gives it gRPC calls of methods that are not registered too.
	FallbackTakesGRPC bool
}

// A Server turns streams into calls. It implements stream.Handler.
type Server struct {
	config   Config
	unary    grpc.UnaryServerInterceptor
	stream   grpc.StreamServerInterceptor
	services map[string]grpc.ServiceInfo
	methods  methodTable
	unknown  *method
	// listeners are the stats handlers that are sent events, and observed says that there are others.
	listeners []stats.Handler
	observed  bool
	// protoCodec looks the codec up at the first call, by when codecs have been registered.
	protoCodec func() codec.Codec

	overdue atomic.Int64 // handlers that have been untethered
	shed    atomic.Uint64
	panics  atomic.Uint64
}

// NewServer returns a server with no services.
func NewServer(config Config) *Server {
	s := &Server{
		config:   config,
		unary:    chainUnary(config.Unary),
		stream:   chainStream(config.Stream),
		services: map[string]grpc.ServiceInfo{},
		methods:  methodTable{},
	}
	s.listeners = observe.Others(config.Stats)
	s.observed = len(s.listeners) < len(config.Stats)
	if config.Unknown != nil {
		s.unknown = &method{kind: protocol.Kind{ClientStreams: true, ServerStreams: true}, stream: config.Unknown}
	}
	s.protoCodec = sync.OnceValue(func() codec.Codec {
		if config.Codec != nil {
			return config.Codec
		}
		return codec.Registered("")
	})
	return s
}

// Counts returns how many calls were shed, and how many panicked.
func (s *Server) Counts() (shed, panics uint64) { return s.shed.Load(), s.panics.Load() }
