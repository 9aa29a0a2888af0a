package call

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

// A serverCall is one call. Handlers may keep it, as their context or stream,
// so it is never reused. What most calls do not need is in extras.
type serverCall struct {
	server   *Server
	stream   stream.Server
	exchange protocol.Exchange
	grpc     grpcwire.Exchange // the exchange of a gRPC call, in this allocation
	name     string
	method   *method
	codec    codec.Codec
	accept   string          // the compressors that the client takes
	ctx      context.Context // the handler's: this call, as stats handlers tagged it
	deadline time.Time       // zero for none

	// The bytes of messages, counted only for observers.
	bytesSent, bytesReceived atomic.Int64

	witness atomic.Pointer[Witness] // set only for an adapter's calls

	signal atomic.Pointer[signal] // set under mu, once Done has been asked for

	// The receiver's own.
	decompressor encoding.Compressor
	received     bool

	limited bool // The stream has an account.

	// These two are guarded by mu. Here they fit in the padding, and so keep the call in
	// a smaller size class.
	stage stage
	turn  turn

	unwatched atomic.Bool // The stream's Watch has been put off.

	mu       sync.Mutex  // guards the fields below
	err      error       // the context's
	metadata metadata.MD // the request's, once it has been asked for
	extras   *extras
}

// extras is guarded by the call's mu.
type extras struct {
	status    *status.Status // of a call that is closing
	turnEnded *sync.Cond

	header, trailer metadata.MD
	compressor      encoding.Compressor
	badMessage      bool
	// chosen says that the handler has named the compressor, which may be none.
	chosen bool
	// choice is where grpc.SetSendCompressor leaves a name, until the header goes.
	choice *adopt.CompressionStream
}

func (c *serverCall) more() *extras {
	if c.extras == nil {
		c.extras = new(extras)
	}
	return c.extras
}

func (c *serverCall) serve(req *protocol.Request, messages codec.Codec) {
	c.name, c.codec = req.Method, messages
	c.limited = c.stream.Account() != nil
	if c.server.config.BatchAllocation {
		c.codec = codec.Batched(messages)
	}
	c.method = c.server.methods[c.name]
	if c.method == nil {
		if _, _, ok := splitMethod(c.name); !ok {
			c.end(status.Newf(codes.Unimplemented, "malformed method name: %q", c.name))
			return
		}
		c.method = c.server.unknown
	}
	c.deadline = c.findDeadline(req)
	c.startContext()
	if c.deadline.IsZero() || c.method == nil {
		c.observe(req)
	} else {
		c.serveByDeadline(req)
	}
}

// observe runs the call between the first and the last event of the stats handlers.
// When it returns, even by a panic, the call has ended.
func (c *serverCall) observe(req *protocol.Request) {
	var (
		began        time.Time
		room         [2]observe.Observation
		observations []observe.Observation
		listed       *activity.Call
	)
	tallied := false
	err := errPanicked // This stays if a panic cuts the function short.
	defer func() {
		if err == errPanicked { //nolint:errorlint // this very value
			c.panicked(recover())
			c.endPanicked()
		}
		if tallied {
			c.server.config.Tally.End(err)
		}
		if listed != nil {
			listed.End(status.Code(err))
		}
		if !began.IsZero() {
			defer c.recoverFromStats()
			c.statsEnd(observations, began, err)
		}
	}()
	if refusal := c.screen(); refusal != nil {
		c.endUnannounced(status.Convert(refusal))
		err = nil
		return
	}
	if c.server.config.Stats != nil {
		observations = c.statsTag(req, room[:0])
	}
	if c.method == nil {
		c.end(c.server.unimplemented(c.name))
		err = nil
		return
	}
	if c.server.config.Stats != nil {
		began = c.statsBegin()
	}
	c.server.config.Tally.Begin()
	tallied = true
	if board := c.server.config.Activity.Board(); board != nil {
		listed = c.list(board)
	}
	err = c.run(req)
}

// run ends the call, and returns its status as an error.
func (c *serverCall) run(req *protocol.Request) error {
	if !c.admit() {
		return c.fail(c.shed(errOverloaded))
	}
	defer c.account().Returned()
	if err := c.setCompression(req); err != nil {
		return c.fail(err)
	}
	if c.method.unary != nil {
		return c.runUnary(req.BadMessageIsInvalid)
	}
	return c.runStream(req.BadMessageIsInvalid)
}

// A decoder is the function that unary handlers take. They call it at most once, so
// unlike the call it can be reused after that. An adapter's handler may outlive its
// call and only then ask for the request, which must not be another call's.
type decoder struct {
	call    *serverCall
	invalid bool
	request any
	decode  func(any) error
	used    atomic.Bool // decode has returned.
}

var decoders = sync.Pool{New: func() any {
	d := new(decoder)
	d.decode = func(m any) error {
		d.request = m
		err := d.call.recv(m, d.invalid)
		d.used.Store(true)
		return err
	}
	return d
}}

// release returns the request, and the decoder to its pool. If the decoder has not been
// used it stays with its call, and release returns nil.
func (d *decoder) release() (request any) {
	if !d.used.Load() {
		return nil
	}
	request = d.request
	*d = decoder{decode: d.decode}
	decoders.Put(d)
	return request
}

func (c *serverCall) runUnary(badMessageIsInvalid bool) error {
	if c.server.config.ReuseMessages {
		c.codec = codec.Recycling(c.codec)
	}
	d, _ := decoders.Get().(*decoder)
	d.call, d.invalid = c, badMessageIsInvalid
	reply, err := c.method.unary(c.method.service, c.ctx, d.decode, c.server.unary)
	request := d.release()
	// This comes before the status, so that a client's next call is not shed for the
	// one that it has seen end.
	c.account().Returned()

	if err != nil {
		return c.fail(err)
	}
	err = c.send(reply, true)
	if err == nil && c.server.config.ReuseMessages {
		recycle(request, reply)
	}
	return err
}

// recycle returns messages to vtprotobuf's pools.
func recycle(request, reply any) {
	type pooled interface{ ReturnToVTPool() }
	in, _ := request.(pooled)
	if in != nil {
		in.ReturnToVTPool()
	}
	if out, ok := reply.(pooled); ok && out != in {
		out.ReturnToVTPool()
	}
}

func (c *serverCall) runStream(badMessageIsInvalid bool) error {
	if err := c.contextError(); err != nil {
		return c.fail(err)
	}
	if c.name == HealthWatch {
		go c.endWhenDraining()
	}
	m, ss := c.method, &serverStream{call: c, invalid: badMessageIsInvalid}
	var err error
	if intercept := c.server.stream; intercept != nil {
		info := &grpc.StreamServerInfo{FullMethod: c.name, IsClientStream: m.kind.ClientStreams, IsServerStream: m.kind.ServerStreams}
		err = intercept(m.service, ss, info, m.stream)
	} else {
		err = m.stream(m.service, ss)
	}
	c.account().Returned()
	if err == nil && c.expired() {
		err = c.contextError()
	}
	if err != nil {
		return c.fail(err)
	}
	c.end(nil)
	return nil
}

// fail ends the call with an error of the handler's or our own.
func (c *serverCall) fail(err error) error {
	st, ok := status.FromError(err)
	if !ok {
		st = status.FromContextError(err)
		err = st.Err()
	}
	c.end(st)
	return err
}

// A serverStream is the grpc.ServerStream of a streaming handler.
type serverStream struct {
	call    *serverCall
	invalid bool
}

func (s *serverStream) Context() context.Context { return s.call.ctx }
func (s *serverStream) RecvMsg(m any) error      { return s.call.recv(m, s.invalid) }
func (s *serverStream) SendMsg(m any) error      { return s.call.send(m, false) }

func (s *serverStream) SetHeader(md metadata.MD) error {
	if err := protocol.ValidateMetadata(md); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return s.call.transport().SetHeader(md)
}

func (s *serverStream) SendHeader(md metadata.MD) error {
	if err := protocol.ValidateMetadata(md); err != nil {
		return status.Error(codes.Internal, err.Error())
	}
	return s.call.transport().SendHeader(md)
}

func (s *serverStream) SetTrailer(md metadata.MD) {
	if err := protocol.ValidateMetadata(md); err != nil {
		s.call.server.config.Logger.ErrorContext(s.call.ctx, "godwit: invalid trailer", "method", s.call.name, "error", err)
	}
	_ = s.call.transport().SetTrailer(md) // the interface has no way to say that it is too late
}
