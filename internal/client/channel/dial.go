package channel

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/tlsinfo"
)

var errNoAddresses = errors.New("there are no addresses to connect to")

// A ReadyConn is a connection with what calls need to know of it. Its exported fields do not change.
type ReadyConn struct {
	stream.ClientConn
	Peer              peer.Peer
	Remote            string // Peer.Addr as text, for telemetry
	Scheme, Authority string
	// Credentials are sent with every call on the connection.
	// So is Metadata, which the resolver gave with the address.
	Credentials []credentials.PerRPCCredentials
	Metadata    metadata.MD

	announcing bool          // the stats handlers are being told of it; guarded by ch.mu
	reported   chan struct{} // closed once they have been told of its end

	address   resolver.Address
	pingEvery time.Duration
	retired   <-chan struct{}
	pool      *pool // nil unless extra connections are allowed
}

// Usable reports whether the connection still takes new streams.
func (c *ReadyConn) Usable() bool { return !closed(c.retired) }

// dial connects to an address. A balancer's bundle replaces the channel's
// credentials.
func (ch *Channel) dial(ctx context.Context, address resolver.Address, bundle credentials.Bundle) (*ReadyConn, error) {
	cfg := &ch.cfg
	conn := &ReadyConn{address: address, Scheme: "http", Authority: ch.authority, Credentials: cfg.CallCredentials}
	if cfg.Authority == "" && address.ServerName != "" {
		conn.Authority = address.ServerName
	}
	if md, ok := address.Metadata.(*metadata.MD); ok && md != nil { //nolint:staticcheck // It is deprecated, but resolvers still set it.
		conn.Metadata = *md
	}
	creds := cfg.transportCredentials()
	if bundle == nil {
		bundle = cfg.Bundle
	}
	if bundle != nil {
		if own := bundle.TransportCredentials(); own != nil {
			creds = own
		}
		if own := bundle.PerRPCCredentials(); own != nil {
			conn.Credentials = append(slices.Clip(conn.Credentials), own)
		}
	}
	if cfg.Transport != nil || creds.Info().SecurityProtocol == "tls" {
		conn.Scheme = "https"
	}
	var err error
	if cfg.Transport != nil {
		conn.ClientConn, conn.Peer.AuthInfo, err = cfg.Transport(ctx, address.Addr, conn.Authority)
	} else {
		err = ch.speak(ctx, conn, creds)
	}
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // or else it was no longer wanted
			ch.mu.Lock()
			ch.totals.FailedDials++
			ch.totals.LastDialError = err.Error()
			ch.lastFailure = err
			ch.mu.Unlock()
			ch.log(slog.LevelDebug, "a connection attempt failed", slog.String("address", address.Addr), slog.Any("error", err))
		}
		// Not wrapped: a status inside would make pickers drop waiting calls.
		return nil, errors.New(describeFailure(err))
	}
	now := conn.Stats()
	conn.Peer.Addr, conn.Peer.LocalAddr, conn.retired = now.Remote, now.Local, conn.Retired()
	if now.Remote != nil {
		conn.Remote = now.Remote.String()
	}
	ch.track(conn)
	return conn, nil
}

// speak starts the transport of conn on sockets secured by creds.
func (ch *Channel) speak(ctx context.Context, conn *ReadyConn, creds credentials.TransportCredentials) error {
	// A transport may give up a socket for another, and HTTP/1.1 goes on dialing
	// for as long as it is used.
	var latest atomic.Pointer[credentials.AuthInfo]
	site := Site{Address: conn.address.Addr, Keepalive: ch.cfg.Keepalive, StockTLS: tlsinfo.IsStock(creds), Log: ch.log}
	ch.mu.Lock()
	site.Keepalive.Time = ch.pingEvery
	ch.mu.Unlock()
	conn.pingEvery = site.Keepalive.Time
	site.Dial = func(ctx context.Context) (net.Conn, credentials.AuthInfo, error) {
		ctx = withHandshakeInfo(ctx, conn.address)
		raw, err := ch.dialSocket(ctx, conn.address)
		if err != nil {
			return nil, nil, &stepError{"Error while dialing", err}
		}
		if tune := ch.cfg.Tune; tune != nil {
			if err := tune(raw); err != nil {
				_ = raw.Close()
				return nil, nil, err
			}
		}
		stop := context.AfterFunc(ctx, func() { _ = raw.Close() }) // not all credentials watch the context
		secured := ch.detach(func() (d dialed) {
			d.socket, d.info, d.err = creds.ClientHandshake(ctx, conn.Authority, raw)
			return d
		})
		socket, info, err := secured.socket, secured.info, secured.err
		if !stop() {
			err = ctx.Err()
		}
		if err == nil && needSecurity(conn.Credentials) && knownInsecure(info) {
			err = errors.New("cannot send secure credentials on an insecure connection")
		}
		if err != nil {
			_ = raw.Close()
			secured.discard()
			return nil, nil, &stepError{"authentication handshake failed", err}
		}
		latest.Store(&info)
		return socket, info, nil
	}
	var err error
	conn.ClientConn, err = ch.cfg.Speak(ctx, site)
	if info := latest.Load(); info != nil {
		conn.Peer.AuthInfo = *info
	}
	return err
}

// knownInsecure is false for credentials that say nothing of their security, as in grpc-go.
func knownInsecure(info credentials.AuthInfo) bool {
	return info != nil && credentials.CheckSecurityLevel(info, credentials.PrivacyAndIntegrity) != nil
}

// heed slows keepalive if the server retired conn for pinging too often (gRFC A8).
func (ch *Channel) heed(conn *ReadyConn) {
	var goAway *stream.GoAwayError
	if errors.As(conn.Err(), &goAway) && goAway.Code == stream.EnhanceYourCalm && goAway.Debug == "too_many_pings" {
		ch.mu.Lock()
		// Many connections may be told at once; together they double it once.
		ch.pingEvery = max(ch.pingEvery, 2*min(conn.pingEvery, math.MaxInt64/2))
		every := ch.pingEvery
		ch.mu.Unlock()
		ch.log(slog.LevelError, "a server closed the connection for too_many_pings; new connections ping less often", slog.Duration("interval", every))
	}
}

// A handshakeContext answers credentials.ClientHandshakeInfoFromContext, for
// which grpc-go has no public setter.
type handshakeContext struct {
	context.Context
	info credentials.ClientHandshakeInfo
}

func withHandshakeInfo(ctx context.Context, address resolver.Address) context.Context {
	return &handshakeContext{ctx, credentials.ClientHandshakeInfo{Attributes: address.Attributes}}
}

func (c *handshakeContext) Value(key any) any {
	if key == handshakeKey {
		return c.info
	}
	return c.Context.Value(key)
}

// handshakeKey is the unexported key that the lookup asks a context for.
var handshakeKey = func() any {
	spy := &keySpy{Context: context.Background()}
	credentials.ClientHandshakeInfoFromContext(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
