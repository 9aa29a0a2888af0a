package http3

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/quicvarint"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/tlsinfo"
	"github.com/godwit/godwit/internal/transport/httpclient"
)

// WithTransport makes a client's calls over HTTP/3, secured by config, in place
// of transport credentials. A nil config trusts the system's roots. Resolving,
// balancing, retries and the choice of protocol work as they do over HTTP/2.
func WithTransport(config *tls.Config) godwit.DialOption {
	if config == nil {
		config = new(tls.Config)
	}
	return client.OptionFunc(func(c *client.Config) {
		c.Channel.Transport = func(ctx context.Context, address, authority string) (stream.ClientConn, credentials.AuthInfo, error) {
			return dial(ctx, address, authority, config.Clone())
		}
	})
}

func dial(ctx context.Context, address, authority string, config *tls.Config) (stream.ClientConn, credentials.AuthInfo, error) {
	config.NextProtos = []string{http3.NextProtoH3}
	if config.ServerName == "" {
		config.ServerName = (&url.URL{Host: authority}).Hostname()
	}
	p, err := openPath(address, config)
	if err != nil {
		return nil, nil, err
	}
	l, err := p.connect(ctx)
	if err != nil {
		p.close()
		return nil, nil, err
	}
	c := &carrier{client: l.client, opening: make(chan struct{}, maxOpening)}
	watched := make(chan struct{})
	c.conn = httpclient.NewRoundTripConn(httpclient.Carrier{
		RoundTripper: c, Name: "h3", Local: l.session.LocalAddr(), Remote: l.session.RemoteAddr(), Translate: translate,
		Close: func() {
			closeSession(l.session, "")
			<-watched
			p.close()
		},
	})
	go func() {
		defer close(watched)
		watchdog{path: p, link: l, conn: c.conn}.run()
	}()
	context.AfterFunc(l.noticed, func() {
		// Retiring leaves streams to read what has already arrived.
		if lost := context.Cause(l.session.Context()); lost != nil {
			c.conn.Retire(&stream.ConnError{Cause: lost})
			return
		}
		c.conn.Retire(&stream.GoAwayError{Code: stream.NoError})
	})
	return c.conn, tlsinfo.From(l.session.ConnectionState().TLS), nil
}

// A path is a client's socket and the server that it sends to.
type path struct {
	transport *quic.Transport
	remote    *net.UDPAddr
	tls       *tls.Config
}

func openPath(address string, config *tls.Config) (*path, error) {
	remote, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, err
	}
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4zero})
	if err != nil {
		return nil, err
	}
	return &path{transport: &quic.Transport{Conn: socket}, remote: remote, tls: config}, nil
}

func (p *path) close() {
	// The socket is of no further use, whatever these report.
	_ = p.transport.Close()
	_ = p.transport.Conn.Close()
}

// A link is a QUIC connection that its server has accepted.
type link struct {
	session *quic.Conn
	client  *http3.RawClientConn
	// noticed is done once the server has given notice, or the connection has closed.
	noticed context.Context
	notice  context.CancelFunc
}

// connect waits for the server's settings. A server that is stopping may finish a
// handshake and then refuse the connection, which would lose the calls sent on it.
func (p *path) connect(ctx context.Context) (*link, error) {
	session, err := p.transport.Dial(ctx, p.remote, p.tls, clientConfig())
	if err != nil {
		return nil, err
	}
	settings := &http3.Transport{
		DisableCompression:     true, // The protocols do their own.
		MaxResponseHeaderBytes: maxResponseHeader,
	}
	l := &link{session: session, client: settings.NewRawClientConn(session)}
	l.noticed, l.notice = context.WithCancel(session.Context())
	go l.acceptStreams()
	select {
	case <-l.client.ReceivedSettings():
		return l, nil
	case <-session.Context().Done():
		return nil, context.Cause(session.Context())
	case <-ctx.Done():
		closeSession(session, "")
		return nil, ctx.Err()
	}
}

// instance returns the server's instanceSetting, or zero if it sent none.
func (l *link) instance() uint64 { return l.client.Settings().Other[instanceSetting] }

// acceptStreams leaves all of the server's streams to quic-go but a notice.
func (l *link) acceptStreams() {
	for {
		incoming, err := l.session.AcceptUniStream(context.Background())
		if err != nil {
			return
		}
		go func() {
			kind, err := quicvarint.Peek(incoming)
			if err == nil && kind == noticeStream {
				l.notice()
				return
			}
			l.client.HandleUnidirectionalStream(incoming)
		}()
	}
}
