package grpcwire

import (
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// FlagCompressed marks a compressed message.
const FlagCompressed = 1

// The heads of nearly every response.
var (
	plainHead = newHead("")
	protoHead = newHead("proto")
)

func newHead(codec string) *stream.Head {
	contentType := ContentType
	if codec != "" {
		contentType += "+" + codec
	}
	return &stream.Head{Status: http.StatusOK, Fields: []stream.Field{{Name: "content-type", Value: contentType}}}
}

// Claims reports whether a head has gRPC's content type.
func Claims(head *stream.Head) bool {
	_, ok := Subtype(head.Get("content-type"), ContentType)
	return ok
}

// An Exchange is the server's side of a gRPC call. It is a value, not a
// protocol.Server, so that it can share the call's one allocation.
type Exchange struct {
	stream stream.Server
	reader envelope.Reader
	codec  string
}

// Accept starts a call on s. If it returns false it has refused the request.
func (e *Exchange) Accept(s stream.Server, req *protocol.Request) bool {
	refusal := ParseRequest(s.Request(), ContentType, req)
	if refusal != nil {
		head := newHead(req.Codec)
		head.Status = refusal.HTTPStatus
		head.Fields = append(head.Fields, Trailers(refusal.Status, nil)...)
		_ = s.Send(stream.Batch{Head: head, End: true}) // a client that left needs no answer
		return false
	}
	e.stream, e.codec = s, req.Codec
	return true
}

// Protocol implements protocol.Exchange.
func (*Exchange) Protocol() protocol.Name { return protocol.GRPC }

// Metadata implements protocol.Exchange.
func (e *Exchange) Metadata() metadata.MD {
	// grpc-go has no rule for HTTP/1.1, whose fields are those of a web request.
	if e.stream.Link().HTTPMajor == 1 {
		return protocol.WebMetadata(e.stream)
	}
	return protocol.RequestMetadata(e.stream.Request())
}

// Recv implements protocol.Exchange.
func (e *Exchange) Recv(limit int) (protocol.Message, error) {
	flags, data, err := e.reader.Next(e.stream, limit)
	if err != nil {
		return protocol.Message{}, err
	}
	return Message(flags, data, e.reader.Owner())
}

// Message interprets an envelope that should hold a message.
func Message(flags byte, data []byte, owner *buffer.Buf) (protocol.Message, error) {
	if flags > FlagCompressed {
		return protocol.Message{}, status.Errorf(codes.Internal, "grpc: received unexpected payload format %d", flags)
	}
	return protocol.Message{Data: data, Owner: owner, Compressed: flags == FlagCompressed, WireLength: envelope.PrefixLen + len(data)}, nil
}

// Release implements protocol.Exchange.
func (e *Exchange) Release() { e.reader.Release() }

// Send implements protocol.Exchange.
func (e *Exchange) Send(r protocol.Reply) error {
	batch := stream.Batch{Data: r.Message, End: r.End}
	if r.Message != nil {
		var flags byte
		if r.Compressed {
			flags = FlagCompressed
		}
		envelope.Wrap(r.Message, flags)
	}
	if r.End {
		batch.Trailers = e.trailers(r.Status, r.Trailer)
	}
	switch {
	case !r.Start:
	case r.End && r.Message == nil && len(r.Header) == 0: // Trailers-Only
		batch.Head = newHead(e.codec)
		batch.Head.Fields = append(batch.Head.Fields, batch.Trailers...)
		batch.Trailers = nil
	default:
		batch.Head = e.head(r.Header, r.Compression)
	}
	return e.stream.Send(batch)
}

func (e *Exchange) trailers(st *status.Status, md metadata.MD) []stream.Field {
	if st.Code() == codes.OK {
		return Trailers(st, md)
	}
	return TrailersWithin(st, md, protocol.FieldRoom(e.stream))
}

func (e *Exchange) head(md metadata.MD, compression string) *stream.Head {
	if len(md) == 0 && compression == "" {
		switch e.codec {
		case "":
			return plainHead
		case "proto":
			return protoHead
		}
	}
	head := newHead(e.codec)
	if compression != "" {
		head.Fields = append(head.Fields, stream.Field{Name: "grpc-encoding", Value: compression})
	}
	head.Fields = protocol.AppendMetadata(head.Fields, "", md)
	return head
}
