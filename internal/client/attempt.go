package client

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

// A fate is what a failed attempt means for the next (gRFC A6).
type fate uint8

const (
	failed  fate = iota // no reply began; only a policy may repeat the call
	unsent              // nothing left this process
	refused             // the server says it did not process the request
	final               // nothing may repeat the call
)

// An attempt is one try at a call, on one connection. Its methods return
// statuses. It is set up by one goroutine; once open, one may send while another
// receives, and any may finish it.
type attempt struct {
	call     *call
	ctx      context.Context
	previous int // attempts before this one, not counting transparent ones
	began    time.Time

	conn     *channel.ReadyConn
	host     string // the :authority
	done     func(balancer.DoneInfo)
	exchange protocol.ClientExchange
	grpc     grpcwire.ClientExchange // the exchange of plain gRPC, saving an allocation

	observations []observe.Observation
	room         [2]observe.Observation // for those, saving an allocation
	// The bytes of messages, counted only for observers.
	bytesSent, bytesReceived atomic.Int64
	borrows                  bool // The exchange takes messages with gaps.

	watched *watchedConn // set only if the call has a Witness

	fate        fate
	compression string // of replies

	answered atomic.Bool // the response's head has been read
	ended    atomic.Bool // and so have its trailers
	finished atomic.Bool
}

// begin starts an attempt, which finish must end.
func (a *attempt) begin(ctx context.Context, c *call, previous int, transparent bool) {
	a.call, a.ctx, a.previous = c, ctx, previous
	if len(c.stats) > 0 || c.observed {
		a.reportBegin(transparent)
	}
}

// pick chooses the connection, and returns the metadata that the balancer adds.
func (a *attempt) pick() (metadata.MD, error) {
	c := a.call
	if c.pinned != nil {
		a.fate = final
		a.conn = c.pinned()
		if a.conn == nil {
			return nil, status.Error(codes.Unavailable, "SubConn state is not Ready")
		}
		return nil, nil
	}
	pick, err := c.client.channel.Pick(a.ctx, c.method, c.waitForReady)
	if pick.Dropped {
		a.fate = final
	}
	if pick.Waited && len(c.stats) > 0 {
		a.report(&stats.DelayedPickComplete{})
	}
	a.conn, a.done = pick.Conn, pick.Done
	return pick.Metadata, err
}

// open sends the request's head with first, whose message it takes. fields is
// room for the metadata.
func (a *attempt) open(picked metadata.MD, fields []stream.Field, first protocol.Part) error {
	c := a.call
	opening := protocol.Opening{Part: first}
	opener, err := a.prepare(picked, fields, &opening)
	if err != nil {
		first.Message.Free()
		return err
	}
	conn := a.conn
	if c.pinned == nil {
		conn, err = conn.Reserve(a.ctx)
		if err != nil {
			first.Message.Free()
			return c.statusOf(err)
		}
	}
	plain, isPlain := opener.(*grpcwire.Opener)
	_, a.borrows = conn.ClientConn.(stream.Borrower)
	a.borrows = a.borrows && isPlain
	if !a.borrows {
		first.Message.Fill()
	}
	carrier := c.witness.watch(a, conn.ClientConn)
	if isPlain {
		a.exchange, err = plain.OpenIn(a.ctx, carrier, opening, &a.grpc)
	} else {
		a.exchange, err = opener.Open(a.ctx, carrier, opening)
	}
	if c.pinned == nil {
		conn.Unreserve()
	}
	a.conn = conn
	if err != nil {
		a.exchange = nil
		return a.fail(err)
	}
	if len(c.stats) > 0 {
		a.reportOutHeader(picked)
	}
	return nil
}

// fail notes what an error of the stream means for the call's repetition.
func (a *attempt) fail(err error) error {
	switch {
	case a.fate == final, errors.Is(err, stream.ErrHeadTooLarge):
		a.fate = final
	case errors.Is(err, stream.ErrUnsent) && !a.conn.Usable():
		a.fate = unsent
	case errors.Is(err, stream.ErrUnsent), errors.Is(err, stream.ErrRefused):
		// A connection that is still on offer would be picked again, so this
		// must not be repeated without end.
		a.fate = refused
	}
	return a.call.statusOf(err)
}

// awaitResponse waits for the response's head. It returns an error if the
// attempt failed before a reply began, which is when it can be repeated.
func (a *attempt) awaitResponse() error {
	response, err := a.exchange.Response()
	if err != nil {
		return a.fail(err)
	}
	a.compression = response.Compression
	a.answered.Store(true)
	if len(a.call.stats) > 0 {
		a.reportInHeader()
	}
	if !response.StatusOnly {
		a.fate = final
		return nil
	}
	if _, err := a.next(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// next returns the next message, or io.EOF if the call has succeeded.
func (a *attempt) next() (protocol.Message, error) {
	if !a.ended.Load() {
		message, err := a.exchange.Recv(a.call.maxRecv)
		if err == nil {
			return message, nil
		}
		if err != io.EOF { //nolint:errorlint // the end of a stream is never wrapped
			return message, a.call.statusOf(err)
		}
		a.ended.Store(true)
		if len(a.call.stats) > 0 {
			a.reportInTrailer()
		}
	}
	if err := a.exchange.Status().Err(); err != nil {
		return protocol.Message{}, err
	}
	return protocol.Message{}, io.EOF
}

// recv decodes the next message into reply, or returns io.EOF.
func (a *attempt) recv(reply any) error {
	message, err := a.next()
	if err != nil {
		return err
	}
	data, owner := message.Data, message.Owner
	if message.Compressed {
		compressor, err := a.decompressor()
		if err != nil {
			return err
		}
		plain, err := codec.Decompress(compressor, data, a.call.maxRecv)
		if err != nil {
			return err
		}
		defer plain.Free()
		data, owner = plain.Bytes(), nil
	}
	err = codec.Decode(a.call.codec, data, owner, reply)
	a.exchange.Release()
	if err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	a.call.witness.noteReply(a, message, len(data))
	if a.call.observed {
		a.bytesReceived.Add(int64(len(message.Data)))
	}
	if len(a.call.stats) > 0 {
		a.report(&stats.InPayload{
			Client: true, RecvTime: time.Now(), Payload: reply,
			Length: len(data), CompressedLength: len(message.Data), WireLength: message.WireLength,
		})
	}
	return nil
}

// miscounted returns the status for a wrong number of replies, which the Connect
// conformance suite makes Unimplemented and grpc-go Internal.
func (a *attempt) miscounted(text string) error {
	code := codes.Unimplemented
	if a.call.client.cfg.Facade != nil {
		code = codes.Internal
	}
	return status.Error(code, "cardinality violation: "+text)
}

// recvOnly receives the one reply of a method, and its status.
func (a *attempt) recvOnly(reply any) error {
	if err := a.recv(reply); err != nil {
		if errors.Is(err, io.EOF) {
			return a.miscounted("received no response message from non-server-streaming RPC")
		}
		return err
	}
	_, err := a.next()
	switch err { //nolint:errorlint // next returns io.EOF itself
	case io.EOF:
		return nil
	case nil:
		return a.miscounted("expected <EOF> for non server-streaming RPCs, but received another message")
	}
	return err
}

func (a *attempt) decompressor() (encoding.Compressor, error) {
	name := a.compression
	if name == "" || name == encoding.Identity {
		return nil, status.Error(codes.Internal, "grpc: compressed flag set with identity or empty encoding")
	}
	if acceptable := a.call.acceptable; acceptable != nil && !slices.Contains(acceptable, name) {
		return nil, status.Errorf(codes.Internal, "grpc: peer compressed the response with %q which is not allowed by AcceptCompressors", name)
	}
	if compressor := codec.Decompressor(name, a.call.client.cfg.Decompressor); compressor != nil {
		return compressor, nil
	}
	return nil, status.Errorf(codes.Internal, "grpc: Decompressor is not installed for grpc-encoding %q", name)
}

func (a *attempt) header() metadata.MD {
	if !a.answered.Load() {
		return nil
	}
	return a.exchange.Header()
}

func (a *attempt) trailer() metadata.MD {
	if !a.ended.Load() {
		return metadata.MD{}
	}
	return a.exchange.Trailer()
}

// finish resets the stream and tells the balancer and the stats handlers. Only
// the first call counts.
func (a *attempt) finish(err error) {
	if a.finished.Swap(true) {
		return
	}
	if a.exchange != nil {
		a.exchange.Close()
		a.conn.StreamEnded()
	}
	if a.done != nil {
		trailer := a.trailer()
		a.done(balancer.DoneInfo{
			Err: err, Trailer: trailer, ServerLoad: serverLoad(trailer),
			BytesSent: a.exchange != nil, BytesReceived: a.answered.Load(),
		})
	}
	if len(a.call.stats) > 0 {
		a.deliver(&stats.End{Client: true, BeginTime: a.began, EndTime: time.Now(), Trailer: a.trailer(), Error: err})
	}
	if len(a.observations) > 0 {
		a.endObservations(err)
	}
}
