package connectadapter

import (
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// addMetadata adds md to a header. gRPC's binary values are bytes, and
// connect-go's are base64.
func addMetadata(header *connect.Header, md metadata.MD) {
	for name, values := range md {
		if strings.HasPrefix(name, ":") {
			continue
		}
		for _, value := range values {
			if protocol.Binary(name) {
				value = connect.EncodeBinaryHeader([]byte(value))
			}
			header.Add(name, value)
		}
	}
}

// toMetadata reverses addMetadata, but for the names that connect-go lets no user
// send. It returns nil for an empty header.
func toMetadata(header *connect.Header) metadata.MD {
	if header.Len() == 0 {
		return nil
	}
	md := make(metadata.MD, header.Len())
	for key, values := range header.All() {
		name := strings.ToLower(key)
		if setByProtocol(name) {
			continue
		}
		for _, value := range values {
			field := stream.Field{Name: name, Value: value}
			if protocol.AddField(nil, field) == nil {
				_ = protocol.AddField(md, field) // It has just been checked.
			} else {
				md[name] = append(md[name], value) // What is not base64 is taken for the bytes themselves.
			}
		}
	}
	return md
}

// setByProtocol reports the names that a header brings along when it is copied
// from another call, and that would be false in this one.
func setByProtocol(name string) bool {
	switch name {
	case "date", "trailer", "content-type", "content-length", "content-encoding", "accept-encoding",
		"connect-protocol-version", "connect-timeout-ms", "connect-content-encoding", "connect-accept-encoding",
		"grpc-timeout", "grpc-encoding", "grpc-accept-encoding", "grpc-status", "grpc-message", "grpc-status-details-bin":
		return true
	}
	return false
}

// responseMetadata is toMetadata without what HTTP cannot carry. net/http leaves
// that out too, where a peer would fail the whole call for it.
func responseMetadata(header *connect.Header) metadata.MD {
	md := toMetadata(header)
	for name, values := range md {
		if !fitsHTTP(name, values...) {
			md[name] = slices.DeleteFunc(values, func(value string) bool { return !fitsHTTP(name, value) })
		}
		if len(md[name]) == 0 {
			delete(md, name)
		}
	}
	return md
}

func fitsHTTP(name string, values ...string) bool {
	invalid := func(value string) bool { return !httpguts.ValidHeaderFieldValue(value) }
	return httpguts.ValidHeaderFieldName(name) && (protocol.Binary(name) || !slices.ContainsFunc(values, invalid))
}

// partition splits md into what a gRPC stream takes, and what only HTTP allows,
// such as a value in UTF-8. It changes md.
func partition(md metadata.MD) (usual, unusual metadata.MD) {
	for name, values := range md {
		if protocol.ValidatePair(name, values...) == nil || !fitsHTTP(name, values...) {
			continue
		}
		if unusual == nil {
			unusual = metadata.MD{}
		}
		unusual[name] = values
		delete(md, name)
	}
	return md, unusual
}

// takeHTTPFields moves from a request's metadata to its witness all that
// connect-go sends and a gRPC client would ignore or refuse.
func takeHTTPFields(md metadata.MD, witness *client.Witness) error {
	if hosts := md["host"]; len(hosts) > 0 {
		if !httpguts.ValidHostHeader(hosts[0]) {
			return connect.Errorf(connect.CodeUnavailable, "the request's Host header %q is not a valid host", hosts[0])
		}
		witness.Host = hosts[0]
		delete(md, "host")
	}
	if agents := md["user-agent"]; len(agents) > 0 && fitsHTTP("user-agent", agents[0]) {
		witness.Fields = append(witness.Fields, stream.Field{Name: "user-agent", Value: agents[0]})
		delete(md, "user-agent")
	}
	_, unusual := partition(md)
	witness.Fields = protocol.AppendMetadata(witness.Fields, "", unusual)
	return nil
}

// addFields adds the fields whose names are wanted to a header, as they arrived.
func addFields(header *connect.Header, fields []stream.Field, wanted func(name string) bool) {
	for _, f := range fields {
		if wanted(f.Name) {
			header.Add(f.Name, f.Value)
		}
	}
}

// addMissingFields is addFields for the names that the header does not have yet.
func addMissingFields(header *connect.Header, fields []stream.Field, wanted func(name string) bool) {
	var missing connect.Header
	addFields(&missing, fields, func(name string) bool { return wanted(name) && !header.Has(name) })
	for key, values := range missing.All() {
		header.SetValues(key, values)
	}
}
