package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
)

// A clientStream is a streaming call. Until it is committed to one attempt it
// logs what the user sends, so that another attempt can send it again.
type clientStream struct {
	call
	sentLast bool // used only by the sender
	// lazy is set while the first attempt waits for the request: a unary call in
	// the HTTP protocols has a head that depends on its message.
	lazy bool
	loan *loan // of a hedged unary call

	// The attempt that the sender and the receiver may use without mu.
	sending, receiving atomic.Pointer[leg]

	mu      sync.Mutex // guards the fields below
	changed sync.Cond  // broadcast when any of them changes
	current *leg       // nil between attempts, and while hedges race
	last    *leg       // the latest to have been current, or to have failed
	retrier retrier
	hedge   *hedge
	log     []entry
	logSize int
	// committed is set once no further attempt may be decided on. It also closes
	// the log.
	committed bool
	finished  bool
	err       error // the outcome, once finished
	unwatch   [2]func() bool
	ended     chan struct{} // closed once the user has been given the results
}

func (c *Client) newStream(ctx context.Context, from *start) (grpc.ClientStream, error) {
	s := new(clientStream)
	if err := s.begin(ctx, c, from); err != nil {
		s.end(nil, err)
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

// start makes the first attempt of a call that has begun.
func (s *clientStream) start() error {
	s.changed.L, s.ended = &s.mu, make(chan struct{})
	if s.cancel == nil {
		s.ctx, s.cancel = context.WithCancel(s.ctx)
	}
	_, plain := s.client.cfg.Protocol.(grpcwire.Client)
	s.lazy = s.kind.Unary() && (!plain || s.hedging != nil)
	if err := s.interrupted(); err != nil {
		return s.finish(err)
	}
	if !s.lazy {
		if err := s.launch(); err != nil {
			return err
		}
	}
	// A stream that its user has abandoned must still be reset and counted.
	abandon := func() { _ = s.finish(s.interrupted()) }
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished {
		s.unwatch = [...]func() bool{context.AfterFunc(s.ctx, abandon), context.AfterFunc(s.client.channel.Closed(), abandon)}
	}
	return nil
}

func (s *clientStream) launch() error {
	if s.hedging != nil {
		s.startHedging()
		return nil
	}
	return s.connect(0)
}

// finish ends the call with err unless it has ended, and returns its outcome.
func (s *clientStream) finish(err error) error {
	s.mu.Lock()
	if s.finished {
		defer s.mu.Unlock()
		return s.err
	}
	s.finished, s.committed, s.err, s.log = true, true, err, nil
	s.sending.Store(nil)
	s.receiving.Store(nil)
	last, unwatch := s.last, s.unwatch
	s.changed.Broadcast()
	s.mu.Unlock()

	defer close(s.ended)
	for _, stop := range unwatch {
		if stop != nil {
			stop()
		}
	}
	if last == nil {
		s.end(nil, err)
		return err
	}
	last.finish(err)
	s.end(&last.attempt, err)
	return err
}

// outcome is finish for the receiver, who may read the results of call options
// as soon as it returns. Success is io.EOF.
func (s *clientStream) outcome(err error) error {
	err = s.finish(err)
	<-s.ended
	if err == nil {
		return io.EOF
	}
	return err
}

func (s *clientStream) SendMsg(message any) error {
	if s.sentLast {
		return s.failSend(status.Error(codes.Internal, "SendMsg called after CloseSend"))
	}
	s.sentLast = !s.kind.ClientStreams
	encoded, err := s.encode(s.codec, message)
	if err != nil {
		return s.failSend(err)
	}
	part := protocol.Part{Message: encoded.Buf, Compressed: encoded.Compressed, End: s.sentLast}
	// Generated code gives up on a method with one request if SendMsg fails, and
	// would never learn the status.
	about := sent{message: message, length: encoded.Length, compressed: encoded.Buf.Len(), loan: s.loan}
	if !s.send(part, about) && s.kind.ClientStreams {
		return io.EOF
	}
	return nil
}

func (s *clientStream) failSend(err error) error {
	_ = s.finish(err)
	return err
}

func (s *clientStream) CloseSend() error {
	if !s.sentLast {
		s.sentLast = true
		s.send(protocol.Part{End: true}, sent{}) // RecvMsg reports a failure
	}
	return nil
}

func (s *clientStream) RecvMsg(reply any) error {
	l, err := s.awaitReply()
	switch {
	case l == nil || err != nil:
	case s.kind.ServerStreams:
		err = l.recv(reply)
		if err == nil {
			return nil
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
	default:
		err = s.outcome(l.recvOnly(reply))
		if errors.Is(err, io.EOF) {
			return nil
		}
	}
	return s.outcome(err)
}

// awaitReply returns the attempt whose reply has begun, or the error that ends
// the call. It returns neither if the call has ended already.
func (s *clientStream) awaitReply() (*leg, error) {
	if l := s.receiving.Load(); l != nil {
		return l, nil
	}
	for {
		s.mu.Lock()
		for s.current == nil && !s.finished {
			s.changed.Wait()
		}
		l, finished := s.current, s.finished
		s.mu.Unlock()
		if finished {
			return nil, nil //nolint:nilnil // see above
		}
		if !s.replace(l) {
			return l, l.verdict
		}
	}
}

func (s *clientStream) Header() (metadata.MD, error) {
	if _, err := s.awaitReply(); err != nil {
		_ = s.finish(err) // RecvMsg reports it
	}
	l := s.latest()
	if l == nil {
		return nil, nil
	}
	_ = l.response() // the header may have arrived, unread, before the call ended
	return l.header(), nil
}

func (s *clientStream) Trailer() metadata.MD {
	if l := s.latest(); l != nil {
		return l.trailer()
	}
	return nil
}

func (s *clientStream) Context() context.Context {
	if s.client.cfg.Facade != nil {
		// grpc-go makes no further attempt once it has shown the context of one.
		s.mu.Lock()
		s.committed = true
		s.mu.Unlock()
	}
	if l := s.latest(); l != nil {
		return l.userContext()
	}
	return adopt.WithPreparation(s.ctx, codec.ToV2(s.codec))
}

// latest returns the last attempt, if it opened a stream.
func (s *clientStream) latest() *leg {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil || s.last.exchange == nil {
		return nil
	}
	return s.last
}

// A leg is an attempt of a streaming call.
type leg struct {
	attempt
	cancel context.CancelFunc // ends a hedge that has lost

	responseOnce sync.Once
	responseErr  error
	contextOnce  sync.Once
	withPeer     context.Context

	// Guarded by the stream's mu.
	replaying bool // its own goroutine is sending it the log
	replayed  int  // entries of the log that it has been given
	settled   bool // it is known to be the call's last
	verdict   error
}

// response is awaitResponse for any number of goroutines.
func (l *leg) response() error {
	l.responseOnce.Do(func() { l.responseErr = l.awaitResponse() })
	return l.responseErr
}

func (l *leg) userContext() context.Context {
	l.contextOnce.Do(func() {
		l.withPeer = adopt.WithPreparation(peer.NewContext(l.ctx, new(l.conn.Peer)), codec.ToV2(l.call.codec))
	})
	return l.withPeer
}

// send reports whether the stream took the part.
func (l *leg) send(part protocol.Part, about sent) bool {
	hasMessage := part.Message != nil
	if l.exchange.Send(part) != nil {
		return false
	}
	if hasMessage {
		l.reportOutPayload(about)
	}
	return true
}
