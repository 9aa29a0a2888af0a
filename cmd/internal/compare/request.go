package compare

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/schema"
)

// A request is a scenario's first request, for generators that read no schema.
type request struct {
	method   protoreflect.MethodDescriptor
	codec    *payload.Codec
	body     []byte
	metadata metadata.MD
	constant bool // every later request is the same
}

// A schemaCache compiles each schema once.
type schemaCache map[string]*schema.Schema

// request checks a config's method and data against its schema and encodes
// them. It returns nil if the schema is left to the server's reflection.
func (cache schemaCache) request(ctx context.Context, c *config.Config) (*request, error) {
	sources := schema.Sources{Protos: c.Protos(), Protosets: c.Protosets(), ImportPaths: c.ImportPaths}
	key := fmt.Sprintf("%q", sources)
	types, ok := cache[key]
	if !ok {
		var err error
		types, err = schema.Read(ctx, sources)
		if err != nil {
			return nil, err
		}
		cache[key] = types
	}
	// A request that needs the server, a row or the setup is checked by the generator.
	if types == nil || c.Call == "" || c.Reflect || c.Feed != "" || c.Setup != nil {
		return nil, nil
	}
	method, err := types.Method(c.Call)
	if err != nil {
		return nil, err
	}
	input, err := payload.ReadInput(c, strings.NewReader(""))
	if err != nil {
		return nil, err
	}
	source, err := payload.NewSource(c, input, types, method)
	if err != nil {
		return nil, err
	}
	first, err := source.NewBuilder().Request(0, "g0c0")
	if err != nil {
		return nil, err
	}
	if len(first.Messages) == 0 {
		return nil, errors.New("the data holds no message")
	}
	r := &request{method: method, codec: source.Codec, body: first.Messages[0].Bytes(), metadata: first.Metadata, constant: source.Constant()}
	if constant, ok := source.ConstantMetadata(); ok {
		r.metadata = constant
	}
	return r, nil
}
