package channel

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/channel/proxy"
	"github.com/godwit/godwit/internal/stream"
)

var errNoAddresses = errors.New("there are no addresses to connect to")

// A Conn is a connection with what calls need to know of it. It does not change.
type Conn struct {
	stream.Conn
	Peer              peer.Peer
	Scheme, Authority string
	// Credentials are sent with every call on the connection.
	Credentials []credentials.PerRPCCredentials

	address   resolver.Address
	pingEvery time.Duration
	retired   <-chan struct{}
	pool      *pool // nil unless extra connections are allowed
}

// Usable reports whether the connection still takes new streams.
func (c *Conn) Usable() bool { return !closed(c.retired) }

// dial connects to an address. A balancer's bundle replaces the channel's
// credentials.
func (ch *Channel) dial(ctx context.Context, address resolver.Address, bundle credentials.Bundle) (*Conn, error) {
	cfg := &ch.cfg
	conn := &Conn{address: address, Scheme: "http", Authority: ch.authority, Credentials: cfg.CallCredentials}
	if cfg.Authority == "" && address.ServerName != "" {
		conn.Authority = address.ServerName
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
		conn.Conn, conn.Peer.AuthInfo, err = cfg.Transport(ctx, address.Addr, conn.Authority)
	} else {
		err = ch.speak(ctx, conn, creds)
	}
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // or else it was no longer wanted
			ch.mu.Lock()
			ch.totals.FailedDials++
			ch.totals.LastDialError = err.Error()
			ch.mu.Unlock()
		}
		// Not wrapped: a status inside would make pickers drop waiting calls.
		return nil, fmt.Errorf("connection error: desc = %q", "transport: "+err.Error())
	}
	now := conn.Stats()
	conn.Peer.Addr, conn.Peer.LocalAddr, conn.retired = now.Remote, now.Local, conn.Retired()
	ch.track(conn)
	return conn, nil
}

// speak starts the transport of conn on sockets secured by creds.
func (ch *Channel) speak(ctx context.Context, conn *Conn, creds credentials.TransportCredentials) error {
	// A transport may give up a socket for another, and HTTP/1.1 goes on dialing
	// for as long as it is used.
	var latest atomic.Pointer[credentials.AuthInfo]
	site := Site{Address: conn.address.Addr, Keepalive: ch.cfg.Keepalive}
	ch.mu.Lock()
	site.Keepalive.Time = ch.pingEvery
	ch.mu.Unlock()
	conn.pingEvery = site.Keepalive.Time
	site.Dial = func(ctx context.Context) (net.Conn, credentials.AuthInfo, error) {
		ctx = withHandshakeInfo(ctx, conn.address)
		raw, err := ch.dialSocket(ctx, conn.address.Addr)
		if err != nil {
			return nil, nil, fmt.Errorf("Error while dialing: %w", err) //nolint:staticcheck // grpc-go's words, which users search logs for
		}
		if tune := ch.cfg.Tune; tune != nil {
			if err := tune(raw); err != nil {
				_ = raw.Close()
				return nil, nil, err
			}
		}
		stop := context.AfterFunc(ctx, func() { _ = raw.Close() }) // not all credentials watch the context
		socket, info, err := creds.ClientHandshake(ctx, conn.Authority, raw)
		if !stop() {
			err = ctx.Err()
		}
		if err == nil && needSecurity(conn.Credentials) && credentials.CheckSecurityLevel(info, credentials.PrivacyAndIntegrity) != nil {
			err = errors.New("cannot send secure credentials on an insecure connection")
		}
		if err != nil {
			_ = raw.Close()
			return nil, nil, fmt.Errorf("authentication handshake failed: %w", err)
		}
		latest.Store(&info)
		return socket, info, nil
	}
	var err error
	conn.Conn, err = ch.cfg.Speak(ctx, site)
	if info := latest.Load(); info != nil {
		conn.Peer.AuthInfo = *info
	}
	return err
}

func (ch *Channel) dialSocket(ctx context.Context, address string) (net.Conn, error) {
	unix := isUnix(ch.parsed.URL.Scheme)
	if ch.cfg.Dialer != nil {
		switch { // a user's dialer is told the network as grpc-go tells it
		case unix && filepath.IsAbs(address):
			address = "unix://" + address
		case unix:
			address = "unix:" + address
		}
		return ch.callDialer(ctx, address)
	}
	if path, ok := strings.CutPrefix(address, "unix:"); ok && !unix {
		unix, address = true, strings.TrimPrefix(path, "//")
	}
	if unix {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	}
	if ch.proxyFor != nil && ch.proxiesTarget() {
		if via := ch.proxyFor(address); via != nil {
			return proxy.Dial(ctx, via, address, ch.cfg.UserAgent)
		}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// callDialer runs the user's dialer. Many ignore their context, and Close must
// not wait for those.
func (ch *Channel) callDialer(ctx context.Context, address string) (net.Conn, error) {
	type result struct {
		socket net.Conn
		err    error
	}
	dialed := make(chan result)
	go func() {
		socket, err := ch.cfg.Dialer(ctx, address)
		select {
		case dialed <- result{socket, err}:
		case <-ch.ctx.Done():
			if err == nil {
				_ = socket.Close() // never used
			}
		}
	}()
	select {
	case r := <-dialed:
		return r.socket, r.err
	case <-ch.ctx.Done():
		return nil, ch.ctx.Err()
	}
}

// proxiesTarget reports false if NO_PROXY exempts the target by its name, which
// its addresses no longer show.
func (ch *Channel) proxiesTarget() bool {
	address, err := hostPort(ch.parsed.Endpoint())
	return err != nil || ch.proxyFor(address) != nil
}

// track keeps conn where Close can find it, and tells stats handlers of it.
func (ch *Channel) track(conn *Conn) {
	ch.mu.Lock()
	ch.conns = append(ch.conns, conn)
	ch.mu.Unlock()
	if ch.ctx.Err() != nil {
		conn.Close(ErrClosed)
	}
	ctx := peer.NewContext(context.Background(), new(conn.Peer))
	for _, handler := range ch.cfg.Stats {
		ctx = handler.TagConn(ctx, &stats.ConnTagInfo{RemoteAddr: conn.Peer.Addr, LocalAddr: conn.Peer.LocalAddr})
	}
	for _, handler := range ch.cfg.Stats {
		handler.HandleConn(ctx, &stats.ConnBegin{Client: true})
	}
	ch.tasks.Go(func() {
		<-conn.Done()
		last := conn.Stats()
		ch.mu.Lock()
		ch.conns = slices.DeleteFunc(slices.Clone(ch.conns), func(other *Conn) bool { return other == conn })
		ch.totals.count(last)
		ch.mu.Unlock()
		for _, handler := range ch.cfg.Stats {
			handler.HandleConn(ctx, &stats.ConnEnd{Client: true})
		}
	})
}

// heed slows keepalive if the server retired conn for pinging too often (gRFC A8).
func (ch *Channel) heed(conn *Conn) {
	var goAway *stream.GoAwayError
	if errors.As(conn.Err(), &goAway) && goAway.Code == stream.EnhanceYourCalm && goAway.Debug == "too_many_pings" {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		// Many connections may be told at once; together they double it once.
		ch.pingEvery = max(ch.pingEvery, 2*min(conn.pingEvery, math.MaxInt64/2))
		grpclog.Errorf("godwit: a server closed the connection for too_many_pings; new connections ping every %v", ch.pingEvery)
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
