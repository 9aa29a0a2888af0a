package load

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/dial"
	"github.com/godwit/godwit/cmd/internal/load/schema"
)

// Target is a server and its schema. It connects only when it has to, so that
// mistakes in local files are reported whether or not the server is up.
type Target struct {
	config *config.Config
	conns  []*godwit.ClientConn
	extra  []*godwit.ClientConn // for reflection, when conns cannot carry it
}

// NewTarget returns the server that c names.
func NewTarget(c *config.Config) *Target { return &Target{config: c} }

// Conns returns the config's connections, ready for calls.
func (t *Target) Conns(ctx context.Context) (conns []*godwit.ClientConn, err error) {
	if t.conns == nil {
		if err := t.config.ValidateConnection(); err != nil {
			return nil, err
		}
		t.conns, err = dial.Open(ctx, t.config, t.config.Connections)
	}
	return t.conns, err
}

// Schema reads the config's schema files or, without any, asks the server.
func (t *Target) Schema(ctx context.Context) (*schema.Schema, error) {
	c := t.config
	if types, err := schema.FromFiles(ctx, c.Proto, c.Protoset, c.ImportPaths); types != nil || err != nil {
		return types, err
	}
	conns, err := t.Conns(ctx)
	if err != nil {
		return nil, err
	}
	if c.Protocol != "grpc" && c.Protocol != "lean" {
		// Reflection is a bidirectional gRPC stream.
		plain := *c
		plain.Protocol, plain.TwirpPrefix = "grpc", ""
		if plain.HTTP == "1.1" {
			plain.HTTP = "2"
		}
		if t.extra, err = dial.Open(ctx, &plain, 1); err != nil {
			return nil, fmt.Errorf("reflection needs gRPC, so give the schema with --proto or --protoset: %w", err)
		}
		conns = t.extra
	}
	return schema.FromReflection(ctx, conns[0], nil, c.ConnectTimeout)
}

// Method finds the config's method and checks that its protocol can call it.
func (t *Target) Method(types *schema.Schema) (protoreflect.MethodDescriptor, error) {
	method, err := types.Method(t.config.Call)
	switch {
	case err != nil:
		return nil, err
	case t.config.Protocol == "twirp" && (method.IsStreamingClient() || method.IsStreamingServer()):
		return nil, fmt.Errorf("%s is a stream, and Twirp has only unary calls", method.FullName())
	}
	return method, nil
}

// Close closes every connection.
func (t *Target) Close() {
	dial.Close(t.conns)
	dial.Close(t.extra)
}
