// Package provider is the seam between the proxy and a message broker. It owns
// the interfaces that a broker implements and the reading of a client's source,
// which is the same for all of them. It knows nothing of calls or clients.
//
// Errors that cross the seam are gRPC statuses. Unavailable means that the same
// request may work later.
//
// Every provider keeps one rule: a confirmed message that reached a source
// leaves it only by an ack, a reject, or a time limit that the client set.
// Whatever cannot be delivered is parked, never dropped.
package provider

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
)

// RetryCountHeader counts a message's delayed redeliveries.
const RetryCountHeader = "x-retry-count"

// TimestampHeader is when the broker received a message, in Unix milliseconds.
const TimestampHeader = "timestamp_in_ms"

// NoOffset stands for an offset that does not exist.
const NoOffset int64 = -1

var (
	// ErrLost reports that the broker connection ended.
	ErrLost = status.Error(codes.Unavailable, "the connection to the broker was lost")
	// ErrUnroutable fails a publish when Endpoint.FailUnroutable is set.
	ErrUnroutable = status.Error(codes.NotFound, "the message is unroutable: no source is bound to its subject")
)

// Endpoint says which broker to dial and on whose behalf.
type Endpoint struct {
	Host      string
	Port      int
	AdminPort int
	Tenant    string
	Username  string
	Password  string
	// TLS is nil for plain connections.
	TLS *tls.Config
	// Name labels the connection in the broker's own tools.
	Name string
	// Unroutable is called for every message that reached no source.
	Unroutable func()
	// FailUnroutable also fails such a message with ErrUnroutable.
	FailUnroutable bool
	// Parked is called once for each message that the provider parks by itself,
	// with the Source.Name that it came from. The proxy logs and counts it. It
	// is not called for Settler.Park, whose caller already knows. It is never nil.
	Parked func(source, reason string)
	// Log takes warnings that are meant for the operator. It is never nil.
	Log *slog.Logger
}

// HostPort joins the endpoint's host with one of the broker's ports.
func (e *Endpoint) HostPort(port int) string {
	return net.JoinHostPort(e.Host, strconv.Itoa(port))
}

// A Provider dials one kind of broker.
type Provider interface {
	// Complete fills in the endpoint's default ports and returns every port
	// that a connection will dial on its host.
	Complete(*Endpoint) ([]int, error)
	Dial(context.Context, *Endpoint) (BrokerConn, error)
}

// A BrokerConn is one broker connection, safe for concurrent use. It never redials:
// everything it has cached dies with it, and the proxy dials another.
type BrokerConn interface {
	// Publish hands a message to its address, blocking while the broker pushes
	// back. Messages from one goroutine keep their order.
	Publish(context.Context, *arkepb.Message) (Confirmation, error)
	// Append writes to the stream that the address names and awaits the confirm.
	Append(context.Context, *arkepb.Message) error
	// LastPublishID returns the highest publish_id that a stream has stored for a
	// publisher name, or 0. A missing stream gives 0 or NotFound.
	LastPublishID(ctx context.Context, stream, publisher string) (int64, error)

	// Declare creates whatever is missing of a source, its address and bindings.
	// A setting that differs on a source that exists is either applied or, from
	// Declare or Subscribe, a FailedPrecondition that names it. A source that
	// exists but cannot be loaded is an error, and is never replaced.
	Declare(context.Context, *Source) error
	// Subscribe consumes a declared queue. The context covers only the setup.
	Subscribe(context.Context, *Source) (Subscription, error)
	// Read consumes a declared stream from an offset. A single active reader
	// starts after its stored offset instead, once its turn comes. The
	// offsets of a stream that was recreated mean nothing, so its reader fails
	// with StreamRecreated: see Source.Incarnation.
	Read(ctx context.Context, source *Source, from int64) (Reader, error)

	// Tail returns the first and last offsets of a stream's newest chunk, or
	// NoOffset twice.
	Tail(context.Context, *Source) (first, last int64, err error)
	// StoredOffset returns the offset stored for Source.Reader, or NoOffset.
	StoredOffset(context.Context, *Source) (int64, error)
	// Stats returns a source's counts and rates.
	Stats(context.Context, *Source) (*arkepb.SourceStats, error)

	// Parked shows visit the messages that are parked for a queue, oldest first,
	// and leaves them there. The source is a Source.Name. A source with nothing
	// parked is no error. An error from visit ends the walk and is returned.
	Parked(ctx context.Context, source string, visit func(ParkedMessage) error) error
	// Replay moves the parked messages with these IDs, or all of them if there
	// are no IDs, back to that source alone, and returns how many it moved, also
	// with an error. Each starts again with no failed deliveries, and leaves the
	// parked ones only once the source has confirmed it. IDs that match nothing
	// are passed over, and so are messages that were parked after Replay began.
	// If the source is missing, the error is SourceNotFound and nothing moves.
	Replay(ctx context.Context, source string, ids []string) (int, error)

	// Lost is closed when the connection has ended, for whatever reason.
	Lost() <-chan struct{}
	Close()
}

// A Confirmation is the broker's answer to one publish.
type Confirmation interface {
	// Wait returns nil once the broker has taken responsibility for the message.
	Wait(context.Context) error
}

// A Subscription yields at most Source.Prefetch unsettled deliveries, and keeps
// to Source.HeldBytes. It is ended by one call of either Release or Close, when
// no call of Next is running. Settlers fail after that.
type Subscription interface {
	Next(context.Context) (Delivery, error)
	// Release returns unsettled and prefetched deliveries to the queue without
	// counting a failed delivery against any. It is for a client that left in
	// good order. Those that it cannot return so before the context ends go back
	// as with Close, which the error reports.
	Release(context.Context) error
	// Close returns unsettled deliveries to the queue as failed deliveries.
	Close()
}

// Delivery is a message from a queue.
type Delivery struct {
	// Headers is never nil, and is the receiver's to change.
	Headers map[string]string
	Body    []byte
	// Acquired counts earlier failed deliveries: those neither settled nor released.
	Acquired int64
	// DeadLetters is set when Reject would pass the message on rather than drop
	// it. It describes the queue as it is, whatever this client's source says.
	DeadLetters bool
	Settler
}

// A Settler decides one delivery's fate. Exactly one method is called.
type Settler interface {
	Ack() error
	// Reject dead-letters the message, or drops it if the source has no such address.
	Reject(context.Context) error
	// Retry redelivers after a delay. If it fails, the message is requeued.
	Retry(ctx context.Context, seconds int32) error
	// Park moves the message to where BrokerConn.Parked finds it, with confirmation.
	// If it fails, the message is requeued.
	Park(ctx context.Context, reason string) error
}

// A Reader yields a stream's entries in order. Offsets rise but may skip. What it
// has fetched ahead of Next keeps to Source.HeldBytes.
type Reader interface {
	Next(context.Context) (Entry, error)
	// Store records the position under Source.Reader.
	Store(ctx context.Context, offset int64) error
	Close()
}

// Entry is a message from a stream.
type Entry struct {
	// Headers is never nil, and is the receiver's to change.
	Headers map[string]string
	Body    []byte
	Offset  int64
}

// SourceNotFound reports a missing source in the words that clients match.
func SourceNotFound(name string) error {
	return status.Errorf(codes.NotFound, "source %q does not exist: request returned a 404", name)
}

// StreamRecreated reports that a reader's stream is not the one that it began on.
func StreamRecreated(name string) error {
	return status.Errorf(codes.FailedPrecondition, "stream %q was deleted or recreated while it was being read; subscribe again", name)
}

// Lineage sums up the bindings that declaring an address makes to its
// ancestors, as a key for caches. It is empty without a parent.
func Lineage(address *arkepb.Address) string {
	var lineage []byte
	for a := address; a.GetParentAddress() != nil; a = a.GetParentAddress() {
		lineage = fmt.Appendf(lineage, "%q%q", a.GetSubjects(), a.GetParentAddress().GetName())
	}
	return string(lineage)
}

// CountRetry adds one to the RetryCountHeader.
func CountRetry(headers map[string]string) {
	count, _ := strconv.Atoi(headers[RetryCountHeader]) // Absent counts as 0.
	headers[RetryCountHeader] = strconv.Itoa(count + 1)
}
