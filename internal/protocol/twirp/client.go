package twirp

import (
	"context"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// Client is the calling side of Twirp.
type Client struct {
	Prefix string
}

// Protocol implements protocol.Client.
func (Client) Protocol() protocol.Name { return protocol.Twirp }

// Prepare implements protocol.Client.
func (c Client) Prepare(s protocol.Shape) (protocol.Opener, error) {
	if !s.Kind.Unary() {
		return nil, status.Errorf(codes.Unimplemented, "%s is a streaming method, and Twirp has only unary calls", s.Method)
	}
	p := &opener{dialect: unary.Dialect{ParseError: parseError}, compression: s.Compression}
	switch s.Codec {
	case "", "proto":
		p.dialect.MediaType = protoType
	case "json":
		p.dialect.MediaType = jsonType
	default:
		return nil, status.Errorf(codes.Internal, "Twirp carries protobuf or JSON, not content subtype %q", s.Codec)
	}
	p.head = &stream.Head{
		Method: http.MethodPost, Scheme: s.Scheme, Authority: s.WebAuthority(), Path: s.PathPrefix + cleanPrefix(c.Prefix) + s.Method,
		Fields: []stream.Field{
			{Name: "content-type", Value: p.dialect.MediaType},
			{Name: "user-agent", Value: s.UserAgent},
			{Name: "twirp-version", Value: "v7"},
		},
	}
	if s.Accept != "" {
		p.head.Fields = append(p.head.Fields, stream.Field{Name: "accept-encoding", Value: s.Accept})
	}
	return p, nil
}

type opener struct {
	dialect     unary.Dialect
	head        *stream.Head
	compression string
}

func (p *opener) Open(ctx context.Context, conn stream.ClientConn, o protocol.Opening) (protocol.ClientExchange, error) {
	var timeout stream.Field
	if o.Timeout != 0 {
		timeout = stream.Field{Name: timeoutField, Value: grpcwire.FormatTimeout(o.Timeout)}
	}
	return p.dialect.Post(ctx, conn, p.head, p.compression, timeout, o)
}
