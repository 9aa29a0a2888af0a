package dial

import (
	"context"
	"errors"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

// withSocket opens a bare socket to the server and lends it to use, for no
// longer than the connect-timeout. It fails if no socket could be opened.
//
// A client does the dialling, so that the target is resolved, and a proxy is
// used, exactly as they will be for the calls.
func withSocket(ctx context.Context, c *config.Config, use func(authority string, socket net.Conn)) error {
	target, _, err := c.Endpoint()
	if err != nil {
		return err
	}
	lender := &socketLender{TransportCredentials: insecure.NewCredentials(), use: use}
	options := []godwit.DialOption{godwit.WithTransportCredentials(lender)}
	if c.Authority != "" {
		options = append(options, godwit.WithAuthority(c.Authority))
	}
	conn, err := godwit.NewClient(target, options...)
	if err != nil {
		return err
	}
	err = awaitReady(ctx, c, conn)
	_ = conn.Close() // fails only when already closed
	if lender.finish() {
		return ctx.Err()
	}
	return err
}

// socketLender poses as credentials, which are a client's only way to hand out
// a socket. It lends the first that it gets, and fails every handshake.
type socketLender struct {
	credentials.TransportCredentials
	use func(authority string, socket net.Conn)

	once sync.Once // guards lent
	lent bool
}

func (l *socketLender) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	l.once.Do(func() {
		stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
		defer stop()
		l.lent = true
		l.use(authority, raw)
	})
	return nil, nil, errors.New("the socket was only borrowed")
}

func (l *socketLender) Clone() credentials.TransportCredentials { return l }

// finish waits for a loan that is under way, refuses any later one, and reports
// whether there was one.
func (l *socketLender) finish() bool {
	l.once.Do(func() {})
	return l.lent
}
