package godwit

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/grpclogger"
)

// stockConnectionTimeout is grpc-go's default.
const stockConnectionTimeout = 120 * time.Second

// stockDefaults returns the settings of a *grpc.Server that was given no options.
func stockDefaults() serverOptions {
	o := defaultServerOptions()
	o.apply([]ServerOption{
		MaxConcurrentStreams(0), MaxHeaderListSize(adopt.DefaultHeaderList()),
		ConnectionTimeout(stockConnectionTimeout), CrashOnPanic(),
	})
	o.Call.StockCodes, o.Conn.Tolerant = true, true
	return o
}

// stockOptions returns the settings of stock, all but its interceptors.
func stockOptions(stock *adopt.Server) serverOptions {
	from := &stock.Options
	o := stockDefaults()
	options := []ServerOption{
		Creds(from.Creds), UnknownServiceHandler(from.Unknown), ForceServerCodecV2(from.Codec),
		MaxRecvMsgSize(from.MaxRecvSize), MaxSendMsgSize(from.MaxSendSize), MaxConcurrentStreams(from.MaxStreams),
		KeepaliveParams(from.Keepalive), KeepaliveEnforcementPolicy(from.Enforcement),
		ConnectionTimeout(from.ConnectionTimeout), WaitForHandlers(from.WaitForHandlers),
	}
	if from.MaxHeaderList != nil {
		options = append(options, MaxHeaderListSize(*from.MaxHeaderList))
	}
	if from.HeaderTable != nil {
		options = append(options, HeaderTableSize(*from.HeaderTable))
	}
	if windows := from.Windows; windows.Static {
		if windows.Conn != 0 {
			options = append(options, StaticConnWindowSize(windows.Conn))
		}
		if windows.Stream != 0 || windows.Conn == 0 {
			options = append(options, StaticStreamWindowSize(windows.Stream))
		}
	}
	o.apply(options)
	o.Call.Stats = slices.Clone(from.Stats)
	o.Call.Tap, o.Call.Tally = from.Tap, stock.Tally
	o.Call.Compressor, o.Call.Decompressor = codec.FromCompressor(from.Compressor), codec.FromDecompressor(from.Decompressor)
	return o
}

// joinOptions returns the settings of stock with Godwit's options added.
func joinOptions(stock *adopt.Server, options []ServerOption) (serverOptions, error) {
	var added serverOptions
	added.apply(options)
	before, o := stockOptions(stock), stockOptions(stock)
	o.apply(options)
	if err := contradiction(&before, &added, &o); err != nil {
		return o, err
	}
	o.Call.Logger = cmp.Or(o.Call.Logger, grpclogger.New())
	if err := o.finish(); err != nil {
		return o, err
	}
	if len(o.Call.Unary) > 0 && !stock.TakesUnaryInterceptors() {
		return o, fmt.Errorf("godwit: give the unary interceptors to grpc.NewServer: %w", adopt.ErrLayout)
	}
	if intercept := stock.Options.Unary; intercept != nil {
		o.Call.Unary = append([]grpc.UnaryServerInterceptor{intercept}, o.Call.Unary...)
	}
	if intercept := stock.StreamInterceptor(); intercept != nil {
		o.Call.Stream = append([]grpc.StreamServerInterceptor{intercept}, o.Call.Stream...)
	}
	return o, nil
}

// contradiction finds a setting of the stock server's that the added options would replace.
func contradiction(stock, added, joined *serverOptions) error {
	unset := stockDefaults()
	u, s, j := &unset, stock, joined
	keepalive := replaced(u.Conn.MaxIdle, s.Conn.MaxIdle, j.Conn.MaxIdle) ||
		replaced(u.Conn.MaxAge, s.Conn.MaxAge, j.Conn.MaxAge) ||
		replaced(u.Conn.MaxAgeGrace, s.Conn.MaxAgeGrace, j.Conn.MaxAgeGrace) ||
		replaced(u.Conn.Time, s.Conn.Time, j.Conn.Time) ||
		replaced(u.Conn.Timeout, s.Conn.Timeout, j.Conn.Timeout)
	enforcement := replaced(u.Conn.MinPingInterval, s.Conn.MinPingInterval, j.Conn.MinPingInterval) ||
		replaced(u.Conn.PermitWithoutStream, s.Conn.PermitWithoutStream, j.Conn.PermitWithoutStream)

	if s.Creds != nil && added.TLS != nil {
		return contradicts("TLSConfig", "Creds")
	}
	// An option that is given nil would take the stock server's value away.
	for _, option := range []struct {
		name     string
		replaces bool
	}{
		{"Creds", s.Creds != nil && (added.Creds != nil || j.Creds == nil)},
		{"UnknownServiceHandler", s.Call.Unknown != nil && (added.Call.Unknown != nil || j.Call.Unknown == nil)},
		{"ForceServerCodec", s.Call.Codec != nil && (added.Call.Codec != nil || j.Call.Codec == nil)},
		{"MaxRecvMsgSize", replaced(u.Call.MaxRecvSize, s.Call.MaxRecvSize, j.Call.MaxRecvSize)},
		{"MaxSendMsgSize", replaced(u.Call.MaxSendSize, s.Call.MaxSendSize, j.Call.MaxSendSize)},
		{"MaxConcurrentStreams", replaced(u.Conn.MaxStreams, s.Conn.MaxStreams, j.Conn.MaxStreams)},
		{"MaxHeaderListSize", replaced(u.Conn.MaxHeaderListSize, s.Conn.MaxHeaderListSize, j.Conn.MaxHeaderListSize)},
		{"HeaderTableSize", replaced(u.Conn.HeaderTableSize, s.Conn.HeaderTableSize, j.Conn.HeaderTableSize)},
		{"InitialWindowSize", replaced(u.Conn.StreamWindow, s.Conn.StreamWindow, j.Conn.StreamWindow)},
		{"InitialConnWindowSize", replaced(u.Conn.ConnWindow, s.Conn.ConnWindow, j.Conn.ConnWindow)},
		{"ConnectionTimeout", replaced(u.ConnectionTimeout, s.ConnectionTimeout, j.ConnectionTimeout)},
		{"WaitForHandlers", replaced(u.WaitForHandlers, s.WaitForHandlers, j.WaitForHandlers)},
		{"KeepaliveParams", keepalive},
		{"KeepaliveEnforcementPolicy", enforcement},
	} {
		if option.replaces {
			return contradicts(option.name, option.name)
		}
	}
	return nil
}

func replaced[T comparable](unset, stock, joined T) bool { return stock != unset && joined != stock }

func contradicts(ours, stock string) error {
	return fmt.Errorf("godwit: godwit.%s contradicts the server's grpc.%s; give only one of them", ours, stock)
}
