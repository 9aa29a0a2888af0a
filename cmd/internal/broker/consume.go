package broker

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// setupLimit bounds declaring and subscribing on a broker that is up.
var setupLimit = &provider.TimeLimit{Time: time.Minute, Task: "set up the source"}

type consumerService struct {
	arkepb.UnimplementedConsumerServer
	proxy *Proxy
}

func (s consumerService) Connect(ctx context.Context, request *arkepb.ConnectionConfiguration) (*arkepb.ConnectResponse, error) {
	return s.proxy.connect(ctx, request)
}

func (consumerService) Disconnect(ctx context.Context, _ *arkepb.Empty) (*arkepb.Empty, error) {
	return disconnect(ctx)
}

// A feed brings one source's messages to a call.
type feed interface {
	// run delivers until the context ends or the source fails, and then
	// returns what is unsettled to the broker. A context whose cause is
	// context.Canceled means that the client abandoned the call.
	run(context.Context) error
}

// A consumeCall has three goroutines: the handler, which alone sends; one that
// receives and settles acks; and the feed.
type consumeCall struct {
	proxy   *Proxy
	session *session
	stream  arkepb.Consumer_ConsumeServer
	source  *provider.Source

	deliveries chan *arkepb.Message
	// replies has room for an answer to every delivery, so that a client which
	// acks from its read loop cannot deadlock with our sends.
	replies chan *arkepb.ConsumeResponse
	// owed counts deliveries whose settlement has not finished.
	owed atomic.Int64
	// paid is signalled when owed falls to zero.
	paid chan struct{}
}

func (s consumerService) Consume(stream arkepb.Consumer_ConsumeServer) error {
	c, err := clientOf(stream.Context())
	if err != nil {
		return err
	}
	if err := s.proxy.charge(c); err != nil {
		return err
	}
	call := &consumeCall{proxy: s.proxy, session: c.session.Load(), stream: stream}
	if call.session == nil {
		_ = stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Error{Error: fatalError(errNotConnected)}}) // The status says the same.
		return errNotConnected
	}
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if latest := c.session.Load(); latest != nil {
			call.session = latest
		}
		if src := request.GetSrc(); src != nil {
			return call.subscribe(src)
		}
		call.session.settle(request.GetAck(), func(response *arkepb.ConsumeResponse) { err = stream.Send(response) })
		if err != nil {
			return err
		}
	}
}

func (c *consumeCall) subscribe(src *arkepb.Source) (err error) {
	if err := c.proxy.enter(); err != nil {
		return err
	}
	defer c.proxy.leave()
	if err := provider.CheckOptions(src); err != nil {
		_ = c.stream.Send(errorMessage(wireError(err))) // The status says the same.
		return err
	}
	c.source, err = provider.ParseSource(src, c.proxy.config.MaxPrefetch)
	if src.GetDeclareOnly() {
		if err == nil {
			// The declaration outlasts the call, because such clients often leave at once.
			err = c.setUp(c.session.ctx, func(ctx context.Context, conn provider.BrokerConn) error { return conn.Declare(ctx, c.source) })
		}
		response := &arkepb.DeclareOnlyResponse{Success: err == nil, Error: wireError(err)}
		return c.stream.Send(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_DeclareOnlyResponse{DeclareOnlyResponse: response}})
	}
	if err != nil {
		return err
	}

	c.source.HeldBytes = c.proxy.config.MaxHeldBytes
	c.source.MaxAcquired = c.proxy.config.MaxAcquired
	open := c.openQueue
	if c.source.Kind == provider.Stream {
		open = c.openStream
	}
	var source feed
	err = c.setUp(c.stream.Context(), func(ctx context.Context, conn provider.BrokerConn) (err error) {
		err = conn.Declare(ctx, c.source)
		if err == nil {
			source, err = open(ctx, conn)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.serve(source)
}

// setUp runs a setup step, waiting a while for a broker that is away.
func (c *consumeCall) setUp(ctx context.Context, step func(context.Context, provider.BrokerConn) error) error {
	span := c.proxy.startSpan(c.stream.Context(), subscribeSpan, c.source.Name, nil)
	ctx, cancel := setupLimit.Apply(ctx)
	defer cancel()
	patience, giveUp := context.WithTimeout(ctx, brokerWait)
	defer giveUp()
	err := c.session.persist(patience, func(conn provider.BrokerConn) error { return step(ctx, conn) })
	endSpan(span, err)
	return err
}

// errorMessage is an error in the place where Arke's clients look for these.
func errorMessage(err *arkepb.Error) *arkepb.ConsumeResponse {
	return &arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_Msg{Msg: &arkepb.Message{Error: err}}}
}
