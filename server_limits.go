package godwit

import (
	"cmp"
	"math"
	"time"

	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit/internal/transport/mux"
)

const (
	defaultMaxRecvSize       = 4 << 20
	defaultConnectionTimeout = 20 * time.Second
	defaultKeepaliveTime     = 2 * time.Hour
	defaultKeepaliveTimeout  = 20 * time.Second
	defaultMinPingInterval   = 5 * time.Minute
	minServerKeepaliveTime   = time.Second
	// A period this long is how users say "never", and would overflow a clock.
	forever = time.Duration(math.MaxInt64 / 2)
)

// MaxRecvMsgSize sets the largest request message, in bytes, both before and
// after decompression. The default is 4 MiB.
func MaxRecvMsgSize(bytes int) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.MaxRecvSize = bytes })
}

// MaxSendMsgSize sets the largest reply message, in bytes. The default is
// math.MaxInt32.
func MaxSendMsgSize(bytes int) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.MaxSendSize = bytes })
}

// MaxConcurrentStreams sets how many calls one connection may have under way. The
// default is 4,096; zero means no limit, as in grpc-go.
func MaxConcurrentStreams(n uint32) ServerOption {
	if n == 0 {
		n = math.MaxInt32
	}
	return serverOption(func(o *serverOptions) { o.Conn.MaxStreams = int(min(n, math.MaxInt32)) })
}

// MaxHeaderListSize sets the largest request header, counted as HTTP/2 counts
// it. The default is 1 MiB.
func MaxHeaderListSize(bytes uint32) ServerOption {
	return serverOption(func(o *serverOptions) { o.Conn.MaxHeaderListSize = int(min(max(bytes, 1), math.MaxInt32)) })
}

// HeaderTableSize sets the size of the HPACK table that clients may use. The
// default is 4,096 bytes.
func HeaderTableSize(bytes uint32) ServerOption {
	return serverOption(func(o *serverOptions) {
		o.Conn.HeaderTableSize = int(min(bytes, math.MaxInt32))
		if bytes == 0 {
			o.Conn.HeaderTableSize = -1
		}
	})
}

// MaxActiveCalls sheds calls, with Unavailable and before any interceptor, while n
// are under way on the whole server. A call counts until its handler has returned and
// its client has taken the reply. Calls whose clients have stalled are ended first to
// make room, and health checks are still answered. The default, zero, is no limit.
func MaxActiveCalls(n int) ServerOption {
	if n < 0 {
		panic("godwit: MaxActiveCalls is negative")
	}
	return serverOption(func(o *serverOptions) { o.Limits.Calls = n })
}

// MaxBufferedBytes limits the bytes that handlers have not read or clients have not
// taken, on the whole server. Above the limit, calls whose bytes nobody has read for
// a second are ended, starting with the peer that holds most. If that is not enough,
// new calls other than health checks are shed with Unavailable, and so are calls
// that receive more while they hold 64 KiB. Set it well above MaxRecvMsgSize and the
// size of the largest reply. The default, zero, is no limit.
func MaxBufferedBytes(bytes int64) ServerOption {
	if bytes < 0 {
		panic("godwit: MaxBufferedBytes is negative")
	}
	return serverOption(func(o *serverOptions) { o.Limits.Bytes = bytes })
}

// ConnectionTimeout sets how long a new connection has for its TLS and HTTP/2
// handshakes. The default is 20 seconds; zero or less means no limit.
func ConnectionTimeout(d time.Duration) ServerOption {
	return serverOption(func(o *serverOptions) { o.ConnectionTimeout = finite(d) })
}

// KeepaliveParams sets when the server pings, and when it closes idle and old
// connections. Zero fields keep grpc-go's defaults.
func KeepaliveParams(p keepalive.ServerParameters) ServerOption {
	return serverOption(func(o *serverOptions) {
		o.Conn.MaxIdle = finite(p.MaxConnectionIdle)
		o.Conn.MaxAge = finite(p.MaxConnectionAge)
		o.Conn.MaxAgeGrace = finite(p.MaxConnectionAgeGrace)
		o.Conn.Time = finite(max(cmp.Or(p.Time, defaultKeepaliveTime), minServerKeepaliveTime))
		o.Conn.Timeout = cmp.Or(p.Timeout, defaultKeepaliveTimeout)
	})
}

// finite returns zero for a period that never ends.
func finite(d time.Duration) time.Duration {
	if d >= forever {
		return 0
	}
	return d
}

// KeepaliveEnforcementPolicy sets how often clients may ping. One that pings more
// often is sent GOAWAY with "too_many_pings".
func KeepaliveEnforcementPolicy(p keepalive.EnforcementPolicy) ServerOption {
	return serverOption(func(o *serverOptions) {
		o.Conn.MinPingInterval = cmp.Or(p.MinTime, defaultMinPingInterval)
		o.Conn.PermitWithoutStream = p.PermitWithoutStream
	})
}

// InitialWindowSize fixes each stream's receive window, at 64 KiB or more.
// Windows then no longer adapt to the path, and the connection's is 64 KiB unless
// it is set too.
func InitialWindowSize(bytes int32) ServerOption {
	return serverOption(func(o *serverOptions) { o.Conn.StreamWindow = max(int(bytes), mux.InitialWindow) })
}

// InitialConnWindowSize fixes each connection's receive window, at 64 KiB or more.
// Windows then no longer adapt to the path, and each stream's is 64 KiB unless it
// is set too.
func InitialConnWindowSize(bytes int32) ServerOption {
	return serverOption(func(o *serverOptions) { o.Conn.ConnWindow = max(int(bytes), mux.InitialWindow) })
}

// StaticStreamWindowSize is [InitialWindowSize].
func StaticStreamWindowSize(bytes int32) ServerOption { return InitialWindowSize(bytes) }

// StaticConnWindowSize is [InitialConnWindowSize].
func StaticConnWindowSize(bytes int32) ServerOption { return InitialConnWindowSize(bytes) }
