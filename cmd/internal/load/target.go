package load

import (
	"context"
	"errors"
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

	warnings []string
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

// Schema reads the config's schema files and, without any or when the config
// says so, asks the server.
func (t *Target) Schema(ctx context.Context) (*schema.Schema, error) {
	c := t.config
	types, err := schema.Read(ctx, schema.Sources{Protos: c.Protos(), Protosets: c.Protosets(), ImportPaths: c.ImportPaths})
	if err == nil && (types == nil || c.Reflect) {
		types, err = t.reflect(ctx, types)
	}
	if err != nil {
		return nil, err
	}
	t.warnings = append(t.warnings, types.Warnings()...)
	return types, nil
}

// Warnings says where the schema did not come from as the config would have it.
func (t *Target) Warnings() []string { return t.warnings }

func (t *Target) reflect(ctx context.Context, files *schema.Schema) (*schema.Schema, error) {
	conns, err := t.Conns(ctx)
	if err != nil {
		return nil, err
	}
	// Reflection is a bidirectional gRPC stream.
	plain := *t.config
	conn := conns[0]
	if plain.Protocol != "grpc" && plain.Protocol != "lean" {
		plain.Protocol, plain.TwirpPrefix = "grpc", ""
		if plain.HTTP == "1.1" {
			plain.HTTP = "2"
		}
		conn, err = t.dialExtra(ctx, &plain)
		if err != nil {
			return nil, err
		}
	}
	types, err := schema.FromReflection(ctx, conn, files, plain.ConnectTimeout)
	root, prefix, _ := plain.Endpoint() // Conns has checked it
	if prefix == "" || !errors.Is(err, schema.ErrNoReflection) {
		return types, err
	}
	// Routers often mount the services under a path and leave reflection at the root.
	plain.Host = root
	conn, err = t.dialExtra(ctx, &plain)
	if err != nil {
		return nil, err
	}
	t.warnings = append(t.warnings, "there is no reflection under "+prefix+", so the schema is that of the server's root")
	return schema.FromReflection(ctx, conn, files, plain.ConnectTimeout)
}

func (t *Target) dialExtra(ctx context.Context, c *config.Config) (*godwit.ClientConn, error) {
	conns, err := dial.Open(ctx, c, 1)
	if err != nil {
		return nil, fmt.Errorf("reflection needs gRPC, so give the schema with --proto or --protoset: %w", err)
	}
	t.extra = append(t.extra, conns...)
	return conns[0], nil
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
