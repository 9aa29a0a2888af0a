package protocol

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// A Client is the calling side of a protocol.
type Client interface {
	// Protocol returns the protocol that the calls are in.
	Protocol() Name

	// Prepare works out what calls of one shape share, such as their head. The
	// caller keeps the result. An error is a status that says why the protocol
	// cannot carry such a call.
	Prepare(Shape) (Opener, error)
}

// A Shape is what stays the same from one call of a method to the next.
type Shape struct {
	Method                       string // "/package.Service/Method"
	PathPrefix                   string // goes before the protocol's own path
	Kind                         Kind
	Scheme, Authority, UserAgent string
	// Codec is the content subtype in lower case; "" means protobuf.
	Codec string
	// Compression names the compressor of request messages, or is "" or
	// "identity". An empty message is sent uncompressed whatever it says.
	Compression string
	// Accept lists the compressors the client takes, separated by commas.
	Accept string
	// DeclaredFree says that the method is free of side effects, whatever the
	// linked schemas say.
	DeclaredFree bool
}

// WebAuthority returns the authority without its userinfo, which gRPC's servers
// ignore and HTTP's refuse.
func (s Shape) WebAuthority() string { return s.Authority[strings.LastIndexByte(s.Authority, '@')+1:] }

// An Opener starts calls of one Shape. It is safe for concurrent use.
type Opener interface {
	// Open starts a call on conn and takes the Opening's message. Errors of
	// conn.Open are returned as they are.
	Open(ctx context.Context, conn stream.ClientConn, o Opening) (ClientExchange, error)
}

// An Opening is the start of one request.
type Opening struct {
	Timeout time.Duration // zero for none
	// Fields are the metadata, checked and encoded. Open does not keep the slice.
	Fields []stream.Field
	// Part goes out with the head. For a unary Kind it is the whole request,
	// except in gRPC itself, where it may be empty for every Kind.
	Part
}

// A Part is the next piece of a request: a message, the end, or both.
type Part struct {
	// Message is taken by the method it is given to. It has buffer.Headroom.
	Message    *buffer.Buf
	Compressed bool
	End        bool
}

// A Response is what a response's head says about its call.
type Response struct {
	// Compression names the compressor of reply messages, or is "".
	Compression string
	// StatusOnly reports an answer that is nothing but the call's outcome, as
	// gRPC's Trailers-Only and a unary HTTP error are. Recv then returns io.EOF,
	// and a retry policy may repeat the call.
	StatusOnly bool
}

// A ClientExchange is one call in a protocol, as the client sees it. One
// goroutine at a time sends while another receives. Errors are the stream's or
// the envelope reader's, unchanged, or a status for the caller.
type ClientExchange interface {
	// Send sends the next part of the request.
	Send(Part) error

	// Response waits for the response's head. It is called once, before Recv.
	// An answer that is not in the protocol, such as a proxy's error page, is
	// best reported as StatusOnly with a fitting Status.
	Response() (Response, error)

	// Header builds the response's metadata, or returns nil if the response had
	// trailers only. After Response it is safe from any goroutine.
	Header() metadata.MD

	// Recv returns the next message, of at most limit bytes, valid until
	// Release. It returns io.EOF once the call's outcome is known, whatever
	// that is.
	Recv(limit int) (Message, error)

	// Release ends the use of the last message.
	Release()

	// Status returns the outcome (nil means OK), and Trailer builds the trailing
	// metadata. They are called only after Recv has returned io.EOF, and are
	// then safe from any goroutine, also after Close.
	Status() *status.Status
	Trailer() metadata.MD

	// Close resets the stream, which ends every wait. It is safe from any
	// goroutine, and is called at least once however the call ended.
	Close()
}
