// Package dial opens the connections that a config describes, and says in one
// line why when it cannot.
package dial

import (
	"context"
	"crypto/tls"
	"fmt"
	"sync"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// dialsAtOnce keeps thousands of connections from overflowing a listen queue.
const dialsAtOnce = 64

// Open returns n connections, all ready for calls.
func Open(ctx context.Context, c *config.Config, n int) ([]*godwit.ClientConn, error) {
	tlsConfig, err := loadTLS(c)
	if err != nil {
		return nil, err
	}
	headers, err := headerOptions(c)
	if err != nil {
		return nil, err
	}
	if c.HTTP == "1.1" {
		if err := checkHTTP1(ctx, c, tlsConfig); err != nil {
			return nil, err
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	conns := make([]*godwit.ClientConn, 0, n)
	slots := make(chan struct{}, dialsAtOnce)
	var dials sync.WaitGroup
	for len(conns) < n && ctx.Err() == nil {
		conn, err := newClient(c, tlsConfig, headers)
		if err != nil {
			fail(err)
			break
		}
		conns = append(conns, conn)
		slots <- struct{}{}
		dials.Go(func() {
			defer func() { <-slots }()
			if err := awaitReady(ctx, c, conn); err != nil {
				fail(err)
			}
		})
	}
	dials.Wait()
	if err := context.Cause(ctx); err != nil {
		Close(conns)
		return nil, err
	}
	return conns, nil
}

// Close closes every connection.
func Close(conns []*godwit.ClientConn) {
	for _, conn := range conns {
		_ = conn.Close() // fails only when already closed
	}
}

func loadTLS(c *config.Config) (tlsConfig *tls.Config, err error) {
	if c.Insecure {
		return nil, nil
	}
	tlsConfig = &tls.Config{ServerName: c.CName, InsecureSkipVerify: c.SkipTLS}
	if c.CACert != "" {
		tlsConfig.RootCAs, err = textfile.ReadRoots(c.CACert)
		if err != nil {
			return nil, fmt.Errorf("cacert: %w", err)
		}
	}
	if c.Cert != "" {
		tlsConfig.Certificates, err = textfile.ReadKeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
	}
	return tlsConfig, nil
}
