// Package provider is the seam between the proxy and a message broker. It owns
// the interfaces that a broker implements and the reading of a client's source,
// which is the same for all of them. It knows nothing of calls or clients.
//
// Errors that cross the seam are gRPC statuses. Unavailable means that the same
// request may work later.
package provider

import (
	"context"
	"crypto/tls"
	"fmt"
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
	Dial(context.Context, *Endpoint) (Conn, error)
}

// A Conn is one broker connection, safe for concurrent use. It never redials:
// everything it has cached dies with it, and the proxy dials another.
type Conn interface {
	// Publish hands a message to its address, blocking while the broker pushes
	// back. Messages from one goroutine keep their order.
	Publish(context.Context, *arkepb.Message) (Confirmation, error)
	// Append writes to the stream that the address names and awaits the confirm.
	Append(context.Context, *arkepb.Message) error

	// Declare creates whatever is missing of a source, its address and bindings.
	Declare(context.Context, *Source) error
	// Subscribe consumes a declared queue. The context covers only the setup.
	Subscribe(context.Context, *Source) (Subscription, error)
	// Read consumes a declared stream from an offset. A single active reader
	// starts after its stored offset instead, once its turn comes.
	Read(ctx context.Context, source *Source, from int64) (Reader, error)

	// Tail returns the first and last offsets of a stream's newest chunk, or
	// NoOffset twice.
	Tail(context.Context, *Source) (first, last int64, err error)
	// StoredOffset returns the offset stored for Source.Reader, or NoOffset.
	StoredOffset(context.Context, *Source) (int64, error)
	// Stats returns a source's counts and rates.
	Stats(context.Context, *Source) (*arkepb.SourceStats, error)

	// Lost is closed when the connection has ended, for whatever reason.
	Lost() <-chan struct{}
	Close()
}

// A Confirmation is the broker's answer to one publish.
type Confirmation interface {
	// Wait returns nil once the broker has taken responsibility for the message.
	Wait(context.Context) error
}

// A Subscription yields at most Source.Prefetch unsettled deliveries.
type Subscription interface {
	Next(context.Context) (Delivery, error)
	// Close returns unsettled deliveries to the queue.
	Close()
}

// Delivery is a message from a queue.
type Delivery struct {
	// Headers is never nil, and is the receiver's to change.
	Headers map[string]string
	Body    []byte
	// Acquired counts earlier deliveries that were never settled.
	Acquired int64
	Settler
}

// A Settler decides one delivery's fate. Exactly one method is called.
type Settler interface {
	Ack() error
	// Reject dead-letters the message, or drops it if the source has no such address.
	Reject(context.Context) error
	// Retry redelivers after a delay. If it fails, the message is requeued.
	Retry(ctx context.Context, seconds int32) error
}

// A Reader yields a stream's entries in order. Offsets rise but may skip.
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

// ContextError turns an ended context into a status.
func ContextError(ctx context.Context) error {
	return status.FromContextError(ctx.Err()).Err()
}

// SourceNotFound reports a missing source in the words that clients match.
func SourceNotFound(name string) error {
	return status.Errorf(codes.NotFound, "source %q does not exist: request returned a 404", name)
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
