package connectadapter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/client"
)

// NewTransport returns a transport for connect.NewClient that makes its calls on
// conn, which is usually a *godwit.ClientConn, each with opts. The connection's
// options choose the protocol, and its interceptors, balancing and retries apply.
func NewTransport(conn grpc.ClientConnInterface, opts ...grpc.CallOption) connect.Transport {
	return &transport{conn: conn, opts: slices.Clip(slices.Clone(opts)), plan: planOf(conn, opts)}
}

type transport struct {
	conn grpc.ClientConnInterface
	opts []grpc.CallOption
	plan *client.Plan // nil unless conn is known to be Godwit's
}

func (t *transport) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	info, ok := connect.CallInfoForClientContext(ctx)
	if !ok {
		info = new(connect.CallInfo)
	}
	if spec.StreamType == connect.StreamTypeUnary {
		s := &unaryClientStream{sent: make(chan struct{})}
		s.begin(ctx, t, spec, info)
		return s, nil
	}
	s := new(clientStream)
	s.begin(ctx, t, spec, info)
	return s, nil
}

type clientCall struct {
	*transport
	ctx      context.Context
	cancel   context.CancelFunc
	info     *connect.CallInfo
	witness  client.Witness
	httpInfo clientInfo
}

func (c *clientCall) begin(ctx context.Context, t *transport, spec connect.Spec, info *connect.CallInfo) {
	c.transport, c.info = t, info
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.witness.DeclaredFree = spec.IdempotencyLevel == connect.IdempotencyNoSideEffects
	info.Spec = spec
	c.describePlan()
}

// outgoing returns the context to start the call with. Interceptors may add to
// the request's header until then.
func (c *clientCall) outgoing() (context.Context, error) {
	header := toMetadata(c.info.RequestHeader())
	if c.plan != nil {
		if err := takeHTTPFields(header, &c.witness); err != nil {
			return nil, err
		}
	}
	if len(header) == 0 {
		return c.ctx, nil
	}
	earlier, _ := metadata.FromOutgoingContext(c.ctx)
	return metadata.NewOutgoingContext(c.ctx, metadata.Join(earlier, header)), nil
}

// convert returns a call's error for connect-go. A gRPC connection does not say
// which errors came from the server, so all but the context's count as remote:
// a handler that returns one then reveals nothing.
func (c *clientCall) convert(err error) error {
	if cause := c.ctx.Err(); err != nil && cause != nil && status.Code(err) == status.FromContextError(cause).Code() {
		return connect.NewError(connect.Code(status.Code(err)), cause.Error()).WithCause(cause)
	}
	return fromStatus(err, true)
}

func (c *clientCall) Close() error {
	c.cancel()
	return nil
}

// A unaryClientStream makes its call in Receive, when it has somewhere to put
// the reply, so that the call passes through unary interceptors.
type unaryClientStream struct {
	clientCall
	request  any
	sent     chan struct{} // closed once request is set, or never will be
	closed   bool          // belongs to the sending goroutine
	received bool          // belongs to the receiving goroutine
}

// SendHeaders has nothing to do: a unary request goes out whole.
func (*unaryClientStream) SendHeaders() error { return nil }

func (s *unaryClientStream) Send(message any) error {
	if s.closed {
		return connect.NewError(connect.CodeInternal, "a unary call has one request")
	}
	s.request = message
	if s.plan != nil {
		// Interceptors read the sizes as soon as Send returns.
		_, direct := s.conn.(*godwit.ClientConn)
		s.witness.MeasureRequest(*s.plan, message, direct)
		s.info.SendStats = toStats(s.witness.Sent())
	}
	return s.CloseSend()
}

func (s *unaryClientStream) CloseSend() error {
	if !s.closed {
		s.closed = true
		close(s.sent)
	}
	return nil
}

func (s *unaryClientStream) Receive(message any) error {
	if s.received {
		return io.EOF
	}
	s.received = true
	defer s.cancel()
	select {
	case <-s.sent:
	case <-s.ctx.Done():
		return s.convert(status.FromContextError(s.ctx.Err()).Err())
	}
	if s.request == nil {
		return connect.NewError(connect.CodeInternal, "a unary call needs a request")
	}
	ctx, err := s.outgoing()
	if err != nil {
		return err
	}
	var (
		header, trailer metadata.MD
		server          peer.Peer
	)
	opts := append(s.opts, &s.witness, grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&server)) // This copies, since s.opts is clipped.
	err = s.conn.Invoke(ctx, s.info.Spec.Procedure, s.request, message, opts...)
	report := s.witness.Report()
	s.describeResponse(&report, header, &server)
	s.describeTrailer(&report, trailer)
	s.info.SendStats, s.info.ReceiveStats = toStats(s.witness.Sent()), toStats(s.witness.Received())
	if err != nil && isNotModified(&report) {
		return connect.NewError(connect.CodeUnknown, "HTTP 304: not modified").WithCause(connecthttp.NewNotModifiedError())
	}
	return s.convert(err)
}

func isNotModified(report *client.Report) bool {
	return report.Response != nil && report.Response.Status == http.StatusNotModified && report.Request.Method == http.MethodGet
}

type clientStream struct {
	clientCall
	opening sync.Once
	stream  grpc.ClientStream
	openErr error

	// These belong to the receiving goroutine.
	started bool
	recvErr error
}

func (s *clientStream) SendHeaders() error {
	s.opening.Do(func() {
		s.openErr = s.open()
		if s.openErr != nil {
			s.cancel()
		}
	})
	return s.openErr
}

func (s *clientStream) open() error {
	ctx, err := s.outgoing()
	if err != nil {
		return err
	}
	opts := append(s.opts, &s.witness) // This copies, since s.opts is clipped.
	s.stream, err = s.conn.NewStream(ctx, new(streamDesc(s.info.Spec)), s.info.Spec.Procedure, opts...)
	s.httpInfo.update(new(s.witness.Report()))
	return s.convert(err)
}

func (s *clientStream) Send(message any) error {
	if err := s.SendHeaders(); err != nil {
		return err
	}
	if err := s.stream.SendMsg(message); err != nil {
		return s.convert(err)
	}
	s.info.SendStats = toStats(s.witness.Sent())
	return nil
}

func (s *clientStream) CloseSend() error {
	if err := s.SendHeaders(); err != nil {
		return err
	}
	return s.convert(s.stream.CloseSend())
}

func (s *clientStream) Receive(message any) error {
	if err := s.SendHeaders(); err != nil {
		return err
	}
	if s.recvErr != nil {
		return s.recvErr
	}
	err := s.stream.RecvMsg(message)
	if !errors.Is(err, io.EOF) {
		err = s.convert(err)
	}
	if err == nil {
		s.info.ReceiveStats = toStats(s.witness.Received())
	}
	if !s.started {
		s.started = true
		header, _ := s.stream.Header() // RecvMsg has reported any failure.
		server, _ := peer.FromContext(s.stream.Context())
		s.describeResponse(new(s.witness.Report()), header, server)
	}
	s.recvErr = err
	if err == nil && s.info.Spec.StreamType == connect.StreamTypeClient {
		s.recvErr = io.EOF // the only reply has come, and the call's end with it
	}
	if s.recvErr != nil {
		s.describeTrailer(new(s.witness.Report()), s.stream.Trailer())
		s.cancel()
	}
	return err
}
