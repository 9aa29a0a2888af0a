// Package protocol says what the call layer needs from a wire protocol, and
// holds what the protocols share. A protocol turns a stream's heads and bytes
// into metadata, encoded messages and a status. It knows no transport, and
// neither encodes nor compresses messages.
package protocol

import (
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// A Kind says which sides of a method stream.
type Kind struct {
	ClientStreams, ServerStreams bool
}

// Unary reports whether neither side streams.
func (k Kind) Unary() bool { return !k.ClientStreams && !k.ServerStreams }

// Methods is a server's table of registered methods.
type Methods interface {
	// Lookup finds a method by its full name, "/package.Service/Method".
	Lookup(method string) (Kind, bool)

	// DeclaredFree reports whether a method was registered as free of side
	// effects. Its schema may say so even if this does not.
	DeclaredFree(method string) bool
}

// A Name tells the protocols apart.
type Name uint8

// The protocols.
const (
	GRPC Name = iota
	GRPCWeb
	Connect
	Twirp
	REST

	// Count is the number of protocols.
	Count
)

// A Server is the serving side of a protocol.
type Server interface {
	// Claims reports whether the request is this protocol's to answer.
	Claims(head *stream.Head, methods Methods) bool

	// Accept starts a call on a claimed stream. If it returns a nil Exchange it
	// has answered the request itself.
	Accept(s stream.Server, methods Methods) (Request, Exchange)
}

// A Request is what a request's head says about its call.
type Request struct {
	Method string // "/package.Service/Method"
	// Codec is the content subtype in lower case; "" means protobuf.
	Codec string
	// Compression names the compressor of request messages, or is "".
	Compression string
	// Accept lists the compressors the client takes, separated by commas.
	Accept string
	// ReplyCompression is the compressor for replies unless the handler chooses
	// another, or "".
	ReplyCompression string
	Timeout          time.Duration
	HasTimeout       bool
	// BadMessageIsInvalid makes a request that cannot be decoded
	// InvalidArgument; gRPC has it as Internal.
	BadMessageIsInvalid bool
}

// A Message is one received message, still encoded.
type Message struct {
	Data       []byte
	Owner      *buffer.Buf // holds Data, and may be disowned; nil if there is none
	Compressed bool
	WireLength int // with its framing
}

// A Reply is the next part of a response: any of its header, one message and
// its end.
type Reply struct {
	// Start is set on the first Reply, with Header and Compression. If that
	// Reply is also the last, and has no message and no Header, the protocol
	// may send the status alone.
	Start       bool
	Header      metadata.MD
	Compression string

	// Message is taken by Send. It has buffer.Headroom.
	Message    *buffer.Buf
	Compressed bool

	End     bool
	Status  *status.Status // nil means OK
	Trailer metadata.MD
	// BadMessage says that Status is about a request that could not be decoded.
	BadMessage bool
}

// An Exchange is one call in a protocol, as the server sees it. The receiving
// methods are used by one goroutine at a time, and so is Send; either side may
// still be running when the handler returns.
type Exchange interface {
	// Protocol returns the protocol that the call is in.
	Protocol() Name

	// Metadata builds the request's metadata. It is safe at any time, also
	// after the call has ended.
	Metadata() metadata.MD

	// Recv returns the next message, of at most limit bytes, valid until
	// Release. It returns io.EOF after the last. Other errors are the stream's,
	// the envelope reader's, or a status for the client.
	Recv(limit int) (Message, error)

	// Release ends the use of the last message.
	Release()

	// Send sends a reply. It does not keep the metadata maps.
	Send(Reply) error
}
