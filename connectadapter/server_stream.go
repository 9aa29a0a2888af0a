package connectadapter

import (
	"context"
	"errors"
	"io"
	"net/http"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/server/call"
)

// A serverCall is what the two kinds of connect.ServerStream share.
type serverCall struct {
	ctx     context.Context
	witness *call.Witness // nil on a server that is not Godwit's
	info    connect.CallInfo
	started bool // the header is fixed; belongs to the sending goroutine
}

// run calls connect-go's interceptors and the handler.
func (c *serverCall) run(m *method, stream connect.ServerStream) error {
	c.info.Spec = m.spec
	c.describe()
	if c.witness != nil {
		c.witness.LetHandlerDecide(true)
		defer c.witness.LetHandlerDecide(false)
	}
	return m.services.Call(c.ctx, m.spec.Procedure, &c.info, stream)
}

func (c *serverCall) isGet() bool {
	return c.witness != nil && c.witness.Stream().Request().Method == http.MethodGet
}

func (c *serverCall) noteReceived() {
	if c.witness != nil {
		c.info.ReceiveStats = toStats(c.witness.Received())
	}
}

// fixHeader returns the response's header, and reports whether this is the first time.
func (c *serverCall) fixHeader() (header metadata.MD, first bool) {
	if c.started {
		return nil, false
	}
	c.started = true
	if c.witness != nil {
		// The handler may have called godwit.SetSendCompressor.
		setIfChanged(&c.info.ResponseEncoding, c.witness.ReplyCompression())
	}
	return responseMetadata(c.info.ResponseHeader()), true
}

type unaryServerStream struct {
	serverCall
	decode    func(any) error // nil once used
	decodeErr error           // the error of decode
	recvErr   error           // that error as Receive gave it to the handler
	reply     any
}

func (s *unaryServerStream) Receive(message any) error {
	decode := s.decode
	if decode == nil {
		return io.EOF
	}
	s.decode = nil
	s.decodeErr = decode(message)
	s.recvErr = fromStatus(s.decodeErr, false)
	if s.recvErr == nil {
		s.noteReceived()
	}
	return s.recvErr
}

// isDecodeError reports whether the handler has returned the error of Receive,
// and not one of its own that has it as a cause.
func (s *unaryServerStream) isDecodeError(err error) bool {
	outermost, isCoded := errors.AsType[*connect.Error](err)
	return isCoded && s.recvErr != nil && error(outermost) == s.recvErr
}

// SendHeaders has nothing to do: a unary response goes out whole, and its header
// may change until Send.
func (*unaryServerStream) SendHeaders() error { return nil }

func (s *unaryServerStream) setHeader() error {
	header, _ := s.fixHeader()
	return fromStatus(grpc.SetHeader(s.ctx, header), false)
}

func (s *unaryServerStream) Send(message any) error {
	if s.reply != nil {
		return connect.NewError(connect.CodeInternal, "a unary handler sent a second response")
	}
	if err := s.setHeader(); err != nil {
		return err
	}
	if s.witness != nil {
		if err := s.witness.MeasureReply(message); err != nil {
			return fromStatus(err, false)
		}
		s.info.SendStats = toStats(s.witness.Sent())
	}
	s.reply = message
	return nil
}

type serverStream struct {
	serverCall
	stream grpc.ServerStream
}

// setHeader gives the header to the stream's SetHeader or SendHeader, once.
func (s *serverStream) setHeader(give func(metadata.MD) error) error {
	header, first := s.fixHeader()
	if !first {
		return nil
	}
	// The stream would refuse the whole header for one unusual value.
	usual, unusual := partition(header)
	if err := grpc.SetHeader(s.ctx, unusual); err != nil {
		return fromStatus(err, false)
	}
	return fromStatus(give(usual), false)
}

func (s *serverStream) Receive(message any) error {
	if err := s.stream.RecvMsg(message); err != nil {
		return fromStatus(err, false)
	}
	s.noteReceived()
	return nil
}

func (s *serverStream) SendHeaders() error { return s.setHeader(s.stream.SendHeader) }

func (s *serverStream) Send(message any) error {
	if err := s.setHeader(s.stream.SetHeader); err != nil {
		return err
	}
	if err := s.stream.SendMsg(message); err != nil {
		return fromStatus(err, false)
	}
	if s.witness != nil {
		s.info.SendStats = toStats(s.witness.Sent())
	}
	return nil
}
