package http3

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httpclient"
)

// A carrier sends a connection's requests, and tells apart those that the server
// cannot have processed, so that their calls can move to another connection.
type carrier struct {
	client *http3.RawClientConn
	conn   *httpclient.RoundTripConn
	// opening holds a token for each request that quic-go has yet to start.
	opening chan struct{}
}

// RoundTrip implements http.RoundTripper.
func (c *carrier) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := checkAuthority(r.Host); err != nil {
		return nil, err
	}
	select {
	case c.opening <- struct{}{}:
	case <-c.conn.Retired():
		return nil, unsent(c.conn.Err())
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	var started atomic.Bool
	start := func() (already bool) {
		already = started.Swap(true)
		if !already {
			<-c.opening
		}
		return already
	}
	trace := &httptrace.ClientTrace{
		WroteHeaders: func() { start() },
		WroteRequest: func(httptrace.WroteRequestInfo) { start() },
	}
	response, err := c.client.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), trace)))
	hadStarted := start()
	if err == nil || r.Context().Err() != nil {
		return response, err
	}

	// quic-go does not report a GOAWAY, but each of these follows from one. The
	// connection retires first, so that the repeat does not pick it again.
	goAway := &stream.GoAwayError{Code: stream.NoError, Debug: err.Error()}
	switch {
	case !hadStarted, closedForGoAway(err):
		c.conn.Retire(goAway)
		return nil, unsent(err)
	case errors.Is(err, &http3.Error{Remote: true, ErrorCode: http3.ErrCodeRequestRejected}):
		c.conn.Retire(goAway)
	}
	return nil, err
}

// checkAuthority refuses what quic-go cannot write. quic-go would drop its own error, and
// wait for the response to a request that it never sent. The client has checked the rest
// of the head, but gRPC over HTTP/2 allows any authority. The error is a status.
func checkAuthority(authority string) error {
	host, err := httpguts.PunycodeHostPort(authority)
	if err != nil || !httpguts.ValidHostHeader(host) {
		return status.Errorf(codes.Internal, "HTTP/3 cannot carry the authority %q; give a host and a port", authority)
	}
	return nil
}

// closedForGoAway reports whether quic-go closed the connection because it had no
// requests when a GOAWAY came. One that started just then is beyond that GOAWAY.
// Our own closing is no such case: it follows the cancelling of every request.
func closedForGoAway(err error) bool {
	closed, ok := errors.AsType[*quic.ApplicationError](err)
	return ok && !closed.Remote && http3.ErrCode(closed.ErrorCode) == http3.ErrCodeNoError
}

func unsent(cause error) error { return fmt.Errorf("%w: %w", stream.ErrUnsent, cause) }

// resetCodes holds HTTP/2's equivalents of HTTP/3's codes (RFC 9114, appendix A.4).
var resetCodes = map[http3.ErrCode]stream.Code{
	http3.ErrCodeNoError:         stream.NoError,
	http3.ErrCodeRequestRejected: stream.RefusedStream,
	http3.ErrCodeRequestCanceled: stream.Cancel,
	http3.ErrCodeExcessiveLoad:   stream.EnhanceYourCalm,
	http3.ErrCodeVersionFallback: stream.HTTP11Required,
}

func translate(err error) error {
	if _, isStatus := status.FromError(err); isStatus || errors.Is(err, stream.ErrUnsent) {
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
