// Package stream is the seam between protocols and transports: one request and
// its response as heads, bytes and trailers. It knows neither messages nor
// sockets, so any protocol runs on any transport.
package stream

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
)

// A Batch is what one Send puts on the wire, in this order. Every part is
// optional. Send takes Data, also when it fails; it may keep Head and Trailers,
// so they must not change afterwards.
type Batch struct {
	Head     *Head // before any data; a 1xx head may be followed by another
	Data     *buffer.Buf
	Trailers []Field // only with End
	End      bool
}

// A Receiver is the incoming half of a stream. One goroutine uses it at a time.
type Receiver interface {
	// Recv takes held, the caller's unconsumed bytes (or nil), and returns them
	// followed by what has arrived since, waiting until there are at least
	// want bytes. The caller owns the result, which may be nil, whatever the
	// error. io.EOF says that nothing follows the returned bytes; it may come
	// with enough of them or too few. The transport lets the peer send want
	// bytes, so callers bound it, and allocates only as they arrive.
	Recv(held *buffer.Buf, want int) (*buffer.Buf, error)

	// Trailers returns the peer's trailers once Recv has returned io.EOF.
	Trailers() []Field
}

// A Stream is what both ends can do. One goroutine may send while another
// receives; Reset is safe from any.
type Stream interface {
	Receiver

	// Send queues a batch, which is then written without further prompting. It
	// waits only while the stream already has a backlog.
	Send(Batch) error

	// Reset abandons the stream in both directions and unblocks Send and Recv.
	// On a stream that has ended it only drops the bytes not yet received.
	Reset(Code)
}

// A Server is a stream as its handler sees it.
type Server interface {
	Stream

	// Request returns the request's head.
	Request() *Head

	// Link describes the connection that carries the stream.
	Link() *Link

	// Complete reports whether the whole request has arrived, so that Recv
	// cannot block.
	Complete() bool

	// Watch has w told, at most once, if the peer resets the stream or the
	// connection is lost. If that has happened already, w is told at once.
	Watch(w Watcher)

	// StopRecv makes blocked and later calls of Recv fail with err. The
	// response can still be sent.
	StopRecv(err error)

	// Unblock lets the response end behind a Send that is waiting for the client.
	// Waiting and later calls of Send queue their batches at once, or else wait
	// for a bounded time. The caller bounds how many there are.
	Unblock()

	// HeadLimit returns the size of the largest header list that the client takes, or
	// AssumedHeadLimit if the transport cannot learn that.
	HeadLimit() int64

	// Account returns what counts the stream against the server's limits, or nil if
	// there are none. The transport reports to it all that the stream holds.
	Account() *quota.Account
}

// AssumedHeadLimit is that of Godwit's own client.
const AssumedHeadLimit = 1 << 20

// A Multiplexed is a Server whose transport has queues: the stream may have waited
// before its handler started, and its response may wait after the handler has returned.
type Multiplexed interface {
	// Arrived returns when the request's head was read.
	Arrived() time.Time

	// DeliverBy has the stream reset if its response, which Send has been given
	// whole, is still waiting for the client at the deadline.
	DeliverBy(deadline time.Time)
}

// A Tethered is a Server whose client may be unable to finish with a response, or to
// go on to the next, until ServeStream has returned.
type Tethered interface {
	// Tethered reports whether that is so. streaming says that the response's head
	// may go long before its end.
	Tethered(streaming bool) bool

	// Untether says that ServeStream is about to return, while the stream's handler
	// runs on until returned is closed. A stop still counts that handler.
	Untether(returned <-chan struct{})
}

// A Borrower is a Server or a ClientConn that takes data with a gap (see buffer.Buf.SetGap),
// as do the ClientConn's streams. It has finished with the gap's source when Send or Open
// returns. Every other transport is given filled buffers.
type Borrower interface {
	BorrowsGaps()
}

// A Watcher learns that a stream was aborted. Aborted must not block.
type Watcher interface {
	Aborted(cause error)
}

// A Handler serves streams, each on its own goroutine. A stream that has not
// been ended when ServeStream returns is reset.
type Handler interface {
	ServeStream(Server)
}

// A Link describes a server's connection. It does not change.
type Link struct {
	// Context carries the connection's values, such as its peer. Its
	// cancellation is consulted only if it is Cancellable, which says that a
	// stats handler has made it so. The loss of the connection is for Watch.
	Context       context.Context
	Cancellable   bool
	Local, Remote net.Addr
	TLS           *tls.ConnectionState // nil in plaintext
	Peer          *quota.Peer          // nil if the server has no limits
	HTTPMajor     int                  // 1, 2 or 3; the lean transport counts as 2
	Lean          bool                 // The transport is lean.
	// Draining is closed when the server wants the connection's streams to end.
	Draining <-chan struct{}
	// CostlyWatch says that Watch is dear enough to put off until a handler
	// looks at its context. It must then be safe after the stream has ended.
	CostlyWatch bool
	// PerRequest says that Context is one request's own, so that its deadline,
	// which middleware may have set, is the call's too.
	PerRequest bool
}

// SetContext gives a link that is not yet in use the context of its connection.
func (l *Link) SetContext(ctx context.Context) {
	l.Context, l.Cancellable = ctx, ctx.Done() != nil
}

// A Client is a stream as its caller sees it. Its waits end with the context's
// error when the context given to Open is done. The caller must Reset the
// stream when it has finished with it, however it ended.
type Client interface {
	Stream

	// Response waits for the response's head, skipping 1xx heads. bare reports
	// that the head also ended the stream. It may run beside Send and Recv.
	Response() (head *Head, bare bool, err error)
}

// A ClientConn is a client's connection. It is safe for concurrent use.
type ClientConn interface {
	// Open starts a stream with first, which has a Head, waiting while the
	// server's stream limit is reached. It takes first.Data.
	Open(ctx context.Context, first Batch) (Client, error)

	// Saturated reports whether Open would wait.
	Saturated() bool

	// Retired is closed once the connection takes no new streams. Err then says
	// why: a *GoAwayError, a *ConnError or ErrDrained.
	Retired() <-chan struct{}
	Err() error

	// Done is closed once the connection is closed and its goroutines are gone.
	Done() <-chan struct{}

	// Drain retires the connection and closes it when its last stream ends.
	Drain()

	// Close ends every stream with a *ConnError that wraps cause.
	Close(cause error)

	// Stats returns the connection's state now.
	Stats() ConnStats
}
