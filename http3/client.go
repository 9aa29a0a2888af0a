package http3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/caller"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/tlsinfo"
	"github.com/godwit/godwit/internal/transport/nethttp"
)

// WithTransport makes a client's calls over HTTP/3, secured by config, in place
// of transport credentials. A nil config trusts the system's roots. Resolving,
// balancing, retries and the choice of protocol work as they do over HTTP/2.
func WithTransport(config *tls.Config) godwit.DialOption {
	if config == nil {
		config = new(tls.Config)
	}
	return caller.OptionFunc(func(c *caller.Config) {
		c.Channel.Transport = func(ctx context.Context, address, authority string) (stream.Conn, credentials.AuthInfo, error) {
			return dial(ctx, address, authority, config.Clone())
		}
	})
}

func dial(ctx context.Context, address, authority string, config *tls.Config) (stream.Conn, credentials.AuthInfo, error) {
	config.NextProtos = []string{http3.NextProtoH3}
	if config.ServerName == "" {
		config.ServerName = (&url.URL{Host: authority}).Hostname()
	}
	session, err := quic.DialAddr(ctx, address, config, &quic.Config{KeepAlivePeriod: keepAlive, MaxIncomingStreams: -1})
	if err != nil {
		return nil, nil, err
	}
	transport := &http3.Transport{DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes}
	c := &carrier{client: transport.NewClientConn(session)}
	c.conn = nethttp.NewConn(nethttp.Carrier{
		RoundTripper: c, Name: "h3", Local: session.LocalAddr(), Remote: session.RemoteAddr(), Translate: translate,
		Close: func() { _ = session.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), "") },
	})
	// Retiring leaves streams to read what has already arrived.
	context.AfterFunc(session.Context(), func() { c.conn.Retire(&stream.ConnError{Cause: context.Cause(session.Context())}) })
	return c.conn, tlsinfo.From(session.ConnectionState().TLS), nil
}

type carrier struct {
	client *http3.ClientConn
	conn   *nethttp.Conn
}

// RoundTrip tells apart a request that could not start, which is the only sign
// that quic-go gives of a GOAWAY, so that the call can move to a new connection.
func (c *carrier) RoundTrip(r *http.Request) (*http.Response, error) {
	var started atomic.Bool
	trace := &httptrace.ClientTrace{
		WroteHeaders: func() { started.Store(true) },
		WroteRequest: func(httptrace.WroteRequestInfo) { started.Store(true) },
	}
	response, err := c.client.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	if err != nil && !started.Load() && r.Context().Err() == nil {
		c.conn.Retire(&stream.GoAwayError{Code: stream.NoError, Debug: err.Error()})
		return nil, fmt.Errorf("%w: %w", stream.ErrUnsent, err)
	}
	return response, err
}

// resetCodes holds HTTP/2's equivalents of HTTP/3's codes (RFC 9114, appendix A.4).
var resetCodes = map[http3.ErrCode]stream.Code{
	http3.ErrCodeNoError:         stream.NoError,
	http3.ErrCodeRequestRejected: stream.RefusedStream,
	http3.ErrCodeRequestCanceled: stream.Cancel,
	http3.ErrCodeExcessiveLoad:   stream.EnhanceYourCalm,
	http3.ErrCodeVersionFallback: stream.HTTP11Required,
}

func translate(err error) error {
	if errors.Is(err, stream.ErrUnsent) {
		return err
	}
	// quic-go has no type for a malformed response. The connection is fine, and
	// the call must not pass for Unavailable, which invites a retry.
	if fault, ok := strings.CutPrefix(err.Error(), "http3: invalid response: "); ok {
		if strings.HasPrefix(fault, "invalid status code") { // such as 800, which HTTP/2 lets through
			return status.Error(codes.Unknown, "unexpected HTTP status code received from server: "+fault)
		}
		return &stream.ResetError{Code: stream.ProtocolError, Reason: fault}
	}
	reset, ok := errors.AsType[*quic.StreamError](err)
	if !ok {
		return nil
	}
	code, known := resetCodes[http3.ErrCode(reset.ErrorCode)]
	if !known {
		code = stream.InternalError
	}
	return &stream.ResetError{Code: code, Remote: reset.Remote}
}
