package channel

import (
	"context"
	"net"
	"path/filepath"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel/proxy"
)

func (ch *Channel) dialSocket(ctx context.Context, resolved resolver.Address) (net.Conn, error) {
	address := resolved.Addr
	unix := ch.isUnix(resolved)
	if ch.cfg.Dialer != nil {
		switch { // a user's dialer is told the network as grpc-go tells it
		case unix && filepath.IsAbs(address):
			address = "unix://" + address
		case unix:
			address = "unix:" + address
		}
		result := ch.detach(func() (d dialed) {
			d.socket, d.err = ch.cfg.Dialer(ctx, address)
			return d
		})
		return result.socket, result.err
	}
	if path, ok := strings.CutPrefix(address, "unix:"); ok && !unix {
		unix, address = true, strings.TrimPrefix(path, "//")
	}
	if unix {
		return proxy.Direct.DialContext(ctx, "unix", address)
	}
	if ch.proxyFor != nil && ch.proxiesTarget() {
		if via := ch.proxyFor(address); via != nil {
			return proxy.Dial(ctx, via, address, ch.cfg.UserAgent)
		}
	}
	return proxy.Direct.DialContext(ctx, "tcp", address)
}

// isUnix also knows the addresses of grpc-go's unix resolver when another passes them on.
func (ch *Channel) isUnix(address resolver.Address) bool {
	if strings.HasPrefix(address.Addr, "unix:") {
		return false // It names its network itself.
	}
	return isUnix(ch.parsed.URL.Scheme) || adopt.Network(address) == "unix"
}

// A dialed is the result of a user's dialer or handshake.
type dialed struct {
	socket net.Conn
	info   credentials.AuthInfo
	err    error
}

func (d dialed) discard() {
	if d.err == nil && d.socket != nil {
		_ = d.socket.Close() // It was never used.
	}
}

// detach runs a user's dialer or handshake. Many ignore their context, and any may
// call Close, so Close must not wait for them.
func (ch *Channel) detach(step func() dialed) dialed {
	results := make(chan dialed)
	go func() {
		result := step()
		select {
		case results <- result:
		case <-ch.ctx.Done():
			result.discard()
		}
	}()
	select {
	case result := <-results:
		return result
	case <-ch.ctx.Done():
		return dialed{err: ch.ctx.Err()}
	}
}

// proxiesTarget reports false if NO_PROXY exempts the target by its name, which
// its addresses no longer show.
func (ch *Channel) proxiesTarget() bool {
	address, err := hostPort(ch.parsed.Endpoint())
	return err != nil || ch.proxyFor(address) != nil
}
