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
	o.call.StockCodes, o.conn.Tolerant = true, true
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
	o.call.Stats = slices.Clone(from.Stats)
	o.call.Tap, o.call.Tally = from.Tap, stock.Tally
	o.call.Compressor, o.call.Decompressor = codec.FromCompressor(from.Compressor), codec.FromDecompressor(from.Decompressor)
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
	o.call.Logger = cmp.Or(o.call.Logger, grpclogger.New())
	if err := o.finish(); err != nil {
		return o, err
	}
	if len(o.call.Unary) > 0 && !stock.TakesUnaryInterceptors() {
		return o, fmt.Errorf("godwit: give the unary interceptors to grpc.NewServer: %w", adopt.ErrLayout)
	}
	if intercept := stock.Options.Unary; intercept != nil {
		o.call.Unary = append([]grpc.UnaryServerInterceptor{intercept}, o.call.Unary...)
	}
	if intercept := stock.StreamInterceptor(); intercept != nil {
		o.call.Stream = append([]grpc.StreamServerInterceptor{intercept}, o.call.Stream...)
	}
	return o, nil
}

// contradiction finds a setting of the stock server's that the added options would replace.
func contradiction(stock, added, joined *serverOptions) error {
	unset := stockDefaults()
	u, s, j := &unset, stock, joined
	keepalive := replaced(u.conn.MaxIdle, s.conn.MaxIdle, j.conn.MaxIdle) ||
		replaced(u.conn.MaxAge, s.conn.MaxAge, j.conn.MaxAge) ||
		replaced(u.conn.MaxAgeGrace, s.conn.MaxAgeGrace, j.conn.MaxAgeGrace) ||
		replaced(u.conn.Time, s.conn.Time, j.conn.Time) ||
		replaced(u.conn.Timeout, s.conn.Timeout, j.conn.Timeout)
	enforcement := replaced(u.conn.MinPingInterval, s.conn.MinPingInterval, j.conn.MinPingInterval) ||
		replaced(u.conn.PermitWithoutStream, s.conn.PermitWithoutStream, j.conn.PermitWithoutStream)

	if s.creds != nil && added.tls != nil {
		return contradicts("TLSConfig", "Creds")
	}
	// An option that is given nil would take the stock server's value away.
	for _, option := range []struct {
		name     string
		replaces bool
	}{
		{"Creds", s.creds != nil && (added.creds != nil || j.creds == nil)},
		{"UnknownServiceHandler", s.call.Unknown != nil && (added.call.Unknown != nil || j.call.Unknown == nil)},
		{"ForceServerCodec", s.call.Codec != nil && (added.call.Codec != nil || j.call.Codec == nil)},
		{"MaxRecvMsgSize", replaced(u.call.MaxRecvSize, s.call.MaxRecvSize, j.call.MaxRecvSize)},
		{"MaxSendMsgSize", replaced(u.call.MaxSendSize, s.call.MaxSendSize, j.call.MaxSendSize)},
		{"MaxConcurrentStreams", replaced(u.conn.MaxStreams, s.conn.MaxStreams, j.conn.MaxStreams)},
		{"MaxHeaderListSize", replaced(u.conn.MaxHeaderListSize, s.conn.MaxHeaderListSize, j.conn.MaxHeaderListSize)},
		{"HeaderTableSize", replaced(u.conn.HeaderTableSize, s.conn.HeaderTableSize, j.conn.HeaderTableSize)},
		{"InitialWindowSize", replaced(u.conn.StreamWindow, s.conn.StreamWindow, j.conn.StreamWindow)},
		{"InitialConnWindowSize", replaced(u.conn.ConnWindow, s.conn.ConnWindow, j.conn.ConnWindow)},
		{"ConnectionTimeout", replaced(u.connectionTimeout, s.connectionTimeout, j.connectionTimeout)},
		{"WaitForHandlers", replaced(u.waitForHandlers, s.waitForHandlers, j.waitForHandlers)},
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
