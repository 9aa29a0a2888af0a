package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	minRedialPause = 100 * time.Millisecond
	maxRedialPause = 500 * time.Millisecond
	// brokerWait is how long a new subscription waits for a lost broker.
	brokerWait = 15 * time.Second
	// handBackWait is how long feeds get to return their deliveries politely.
	handBackWait = 5 * time.Second
)

// These are the causes with which a client ends its session.
var (
	errDisconnected = status.Error(codes.FailedPrecondition, "could not retrieve broker details for this connection: the client has disconnected")
	errReplaced     = status.Error(codes.Unavailable, "the client has connected with other credentials; try again")
)

// A session is a client's link to its broker from Connect until Disconnect or
// the end of the transport, across any number of broker connections.
type session struct {
	proxy *Proxy
	// brokerName is the key of broker in Config.Providers.
	brokerName string
	broker     provider.Provider
	endpoint   *provider.Endpoint
	counters   *counters
	log        *slog.Logger

	ctx    context.Context
	cancel context.CancelCauseFunc
	// closed is closed once the last broker connection is.
	closed chan struct{}

	sequences sequences

	// feeding is read-locked by every running feed, so that the connection
	// stays open while they return their deliveries.
	feeding sync.RWMutex

	mu sync.Mutex
	// conn is nil while redialling; restored is closed when that ends.
	conn     provider.BrokerConn
	restored chan struct{}
	// refusal is set while the broker turns the redials' credentials down.
	refusal error
	// lastFailure is the code of the last redial, if that failed.
	lastFailure codes.Code
	// unsettled is shared by the client's Consume calls, any of which may
	// carry an ack.
	unsettled map[string]unsettled
}

func (s *session) dial(ctx context.Context) (provider.BrokerConn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return s.broker.Dial(ctx, s.endpoint)
}

func (s *session) start(transport context.Context, conn provider.BrokerConn) {
	s.ctx, s.cancel = context.WithCancelCause(transport)
	s.closed = make(chan struct{})
	s.conn = conn
	s.unsettled = make(map[string]unsettled)
	s.counters.sessions.Inc()
	s.log.Debug("connected")
	s.proxy.background.Go(func() {
		for conn != nil {
			conn = s.outlive(conn)
		}
		s.counters.sessions.Dec()
		s.log.Debug("disconnected")
		close(s.closed)
	})
}

// outlive waits until conn is lost or the session ends, and closes conn. It
// returns the next connection, or nil once the session is over.
func (s *session) outlive(conn provider.BrokerConn) provider.BrokerConn {
	select {
	case <-s.ctx.Done():
		// Closing the connection frees a feed that is stuck on the broker.
		closeConn := sync.OnceFunc(conn.Close)
		impatient := time.AfterFunc(handBackWait, closeConn)
		s.feeding.Lock()
		defer s.feeding.Unlock()
		impatient.Stop()
		closeConn()
		return nil
	case <-conn.Lost():
	}

	s.mu.Lock()
	s.conn, s.restored = nil, make(chan struct{})
	s.mu.Unlock()
	conn.Close()
	s.counters.losses.Inc()
	s.log.Warn("lost the broker; redialling")

	for sleep(s.ctx, between(minRedialPause, maxRedialPause)) {
		conn, err := s.dial(s.ctx)
		if err != nil {
			s.noteFailedRedial(err)
			continue
		}
		s.mu.Lock()
		s.conn, s.refusal, s.lastFailure = conn, nil, codes.OK
		close(s.restored)
		s.mu.Unlock()
		s.log.Info("reconnected to the broker")
		return conn
	}
	return nil
}

// noteFailedRedial tells the operator, once, of a failure that waiting is not
// likely to cure.
func (s *session) noteFailedRedial(err error) {
	code := status.Code(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = nil
	if code == codes.Unauthenticated {
		s.refusal = err
	}
	lasting := code != codes.Unavailable && code != codes.DeadlineExceeded && s.ctx.Err() == nil
	if lasting && code != s.lastFailure {
		s.log.Warn("the broker refuses to reconnect", "error", err)
	} else {
		s.log.Debug("redial failed", "error", err)
	}
	s.lastFailure = code
}

// noteParked logs and counts a message that was parked.
func (s *session) noteParked(source, reason string) {
	s.counters.parked.Inc()
	s.log.Warn("parked a message; see godwit-broker parked --help", "source", source, "reason", reason)
}

// end closes the session, and returns once its deliveries are back with the broker.
func (s *session) end(cause error) {
	s.cancel(cause)
	<-s.closed
}

// ended is the answer to whatever is asked of a session that is over.
func (s *session) ended() error {
	if errors.Is(context.Cause(s.ctx), errReplaced) {
		return errReplaced
	}
	return errDisconnected
}

// current returns the broker connection without waiting for one.
func (s *session) current() (provider.BrokerConn, error) {
	s.mu.Lock()
	conn, refusal := s.conn, s.refusal
	s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return nil, s.ended()
	case refusal != nil:
		return nil, refusal
	case conn == nil:
		return nil, provider.ErrLost
	}
	return conn, nil
}

// persist runs try on the broker connection until it succeeds, fails for a
// reason that waiting cannot cure, or patience ends.
func (s *session) persist(patience context.Context, try func(provider.BrokerConn) error) error {
	for {
		conn, err := s.current()
		if err == nil {
			err = try(conn)
		}
		if status.Code(err) != codes.Unavailable || s.ctx.Err() != nil {
			return err
		}
		var restored <-chan struct{}
		s.mu.Lock()
		if s.conn == nil {
			restored = s.restored
		}
		s.mu.Unlock()
		select {
		case <-restored:
		case <-time.After(between(minRedialPause, maxRedialPause)):
		case <-patience.Done():
			return err
		}
	}
}
