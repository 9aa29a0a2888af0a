package connect

import (
	"encoding/base64"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/internal/protocol"
)

// takesGet reports whether a server's unary method may be called by GET.
func takesGet(methods protocol.Methods, method string) bool {
	return methods.DeclaredFree(method) || freeOfSideEffects(method)
}

// freeOfSideEffects reports whether a method's schema allows calling it by GET.
// grpc.ServiceDesc does not say, so the answer comes from the linked descriptors.
func freeOfSideEffects(method string) bool {
	service, name, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	descriptor, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	m, ok := descriptor.(protoreflect.MethodDescriptor)
	if err != nil || !ok {
		return false
	}
	options, _ := m.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}

// A getQuery is a request that is all in its URL.
type getQuery struct {
	codec, compression string
	message            []byte
}

// ownParameters returns the protocol's parameters. Others must be allowed, and
// url.ParseQuery would refuse the whole query for a semicolon or a stray % in one.
func ownParameters(query string) (url.Values, error) {
	values := url.Values{}
	for pair := range strings.SplitSeq(query, "&") {
		name, escaped, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // a malformed name is none of these
		switch name {
		case "connect", "base64", "compression", "encoding", "message":
			if values.Has(name) {
				continue
			}
			value, err := url.QueryUnescape(escaped)
			if err != nil {
				return nil, err
			}
			values.Set(name, value)
		}
	}
	return values, nil
}

// parseQuery reads the query of a GET request's path. Its errors are statuses.
func parseQuery(path string) (getQuery, error) {
	_, raw, _ := strings.Cut(path, "?")
	values, err := ownParameters(raw)
	if err != nil {
		return getQuery{}, status.Errorf(codes.InvalidArgument, "malformed query: %v", err)
	}
	if version := values.Get("connect"); version != "" && version != "v1" {
		return getQuery{}, status.Errorf(codes.InvalidArgument, "query parameter connect must be v1, not %q", version)
	}
	for _, name := range []string{"encoding", "message"} {
		if !values.Has(name) {
			return getQuery{}, status.Errorf(codes.InvalidArgument, "query parameter %s is missing", name)
		}
	}
	q := getQuery{codec: strings.ToLower(values.Get("encoding")), compression: values.Get("compression")}
	if values.Get("base64") != "1" {
		q.message = []byte(values.Get("message"))
		return q, nil
	}
	q.message, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(values.Get("message"), "="))
	if err != nil {
		return getQuery{}, status.Errorf(codes.InvalidArgument, "query parameter message is not URL-safe base64: %v", err)
	}
	return q, nil
}

// String returns the query, with its parameters in the order that the protocol
// asks for so that caches see equal URLs.
func (q getQuery) String() string {
	// The protocol has percent-encoding, where only forms have "+" for a space.
	query, message := "connect=v1", strings.ReplaceAll(url.QueryEscape(string(q.message)), "+", "%20")
	if q.codec != "json" || q.compression != "" {
		query, message = query+"&base64=1", base64.RawURLEncoding.EncodeToString(q.message)
	}
	if q.compression != "" {
		query += "&compression=" + url.QueryEscape(q.compression)
	}
	return query + "&encoding=" + url.QueryEscape(q.codec) + "&message=" + message
}
