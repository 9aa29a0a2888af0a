package rest

import (
	"net"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A Matcher gives a header its name in metadata, or the reverse, or reports that it has none.
type Matcher func(name string) (string, bool)

const (
	// StandardPrefix is before the metadata that holds one of HTTP's own headers.
	StandardPrefix = "grpcgateway-"
	// MetadataPrefix is before the header that holds a key of metadata.
	MetadataPrefix = "grpc-metadata-"
	trailerPrefix  = "grpc-trailer-"

	forwardedFor  = "x-forwarded-for"
	forwardedHost = "x-forwarded-host"
)

// standardKeys holds the key in metadata of each header that is passed on by default.
var standardKeys = func() map[string]string {
	keys := map[string]string{}
	for name := range strings.FieldsSeq(`accept accept-charset accept-language accept-ranges authorization
		cache-control content-type cookie date expect from host if-match if-modified-since if-none-match
		if-schedule-tag-match if-unmodified-since max-forwards origin pragma referer user-agent via warning`) {
		keys[name] = StandardPrefix + name
	}
	return keys
}()

// StandardKey is the default Matcher of requests, for a name in lower case.
func StandardKey(name string) (string, bool) {
	key, ok := standardKeys[name]
	return key, ok
}

func (p *Server) incomingKey(name string) (string, bool) {
	if p.config.IncomingHeaders == nil {
		return StandardKey(name)
	}
	key, ok := p.config.IncomingHeaders(http.CanonicalHeaderKey(name))
	key = strings.ToLower(key)
	// Only the server says where a request came from, and how it travelled is no part of the call.
	reserved := key == forwardedFor || key == forwardedHost || protocol.Reserved(key) || protocol.OfOneRequest(key)
	return key, ok && !reserved
}

// checkBinaryHeaders refuses a header that would be binary metadata, and is not base64.
func (p *Server) checkBinaryHeaders(head *stream.Head) *failure {
	if p.config.IncomingHeaders == nil {
		return nil
	}
	for _, f := range head.Fields {
		if !protocol.Binary(f.Name) {
			continue
		}
		var passed bool
		if !p.guard(func() { _, passed = p.incomingKey(f.Name) }) {
			return hookPanicked()
		}
		if err := protocol.AddField(nil, f); passed && err != nil {
			return invalid(err)
		}
	}
	return nil
}

// Metadata implements protocol.Exchange.
func (e *exchange) Metadata() metadata.MD {
	head := e.stream.Request()
	md := metadata.MD{}
	var hops []string
	for _, f := range joinCookies(head.Fields, e.stream.Link().HTTPMajor) {
		switch f.Name {
		case "host", forwardedHost:
			continue
		case forwardedFor:
			if protocol.ValidatePair(f.Name, f.Value) == nil {
				hops = append(hops, f.Value)
			}
			continue
		case "authorization":
			addText(md, f.Name, f.Value)
		}
		key, passed := e.server.incomingKey(f.Name)
		if !passed || key == "authorization" && f.Name == key {
			continue
		}
		if protocol.Binary(f.Name) {
			value, _ := protocol.DecodeBinary(f.Value) // It was checked when the call was accepted.
			f.Value = string(value)
		}
		addText(md, key, f.Value)
	}
	addText(md, ":authority", head.Host())
	if !addText(md, forwardedHost, head.Get(forwardedHost)) {
		addText(md, forwardedHost, head.Host())
	}
	if remote := e.stream.Link().Remote; remote != nil {
		if address, _, err := net.SplitHostPort(remote.String()); err == nil {
			hops = append(hops, address)
		}
	}
	addText(md, forwardedFor, strings.Join(hops, ", "))
	return md
}

// addText adds a value that gRPC allows in metadata, and reports whether it did.
func addText(md metadata.MD, key, value string) bool {
	derived := key == forwardedHost || key == forwardedFor || key == ":authority"
	if derived && value == "" || protocol.ValidatePair(key, value) != nil {
		return false
	}
	md[key] = append(md[key], value)
	return true
}

// joinCookies undoes the splitting that HTTP/2 and HTTP/3 allow (RFC 9113, section 8.2.3).
func joinCookies(fields []stream.Field, httpMajor int) []stream.Field {
	var crumbs []string
	for _, f := range fields {
		if f.Name == "cookie" {
			crumbs = append(crumbs, f.Value)
		}
	}
	if len(crumbs) < 2 || httpMajor < 2 {
		return fields
	}
	others := slices.DeleteFunc(slices.Clone(fields), func(f stream.Field) bool { return f.Name == "cookie" })
	return append(others, stream.Field{Name: "cookie", Value: strings.Join(crumbs, "; ")})
}

// outgoing returns a handler's metadata as the fields that match names, or else as those
// with prefix. It reports false if match panicked.
func (p *Server) outgoing(md metadata.MD, match Matcher, prefix string) ([]stream.Field, bool) {
	if len(md) == 0 {
		return nil, true
	}
	var fields []stream.Field
	for _, f := range protocol.AppendMetadata(nil, "", md) {
		name, passed := prefix+f.Name, true
		if match != nil && !p.guard(func() { name, passed = match(f.Name) }) {
			return nil, false
		}
		if !passed {
			continue
		}
		// grpc-gateway sends the bytes themselves, so a handler that wants base64 has encoded them.
		if protocol.Binary(f.Name) {
			value, _ := protocol.DecodeBinary(f.Value) // AppendMetadata has just encoded it.
			f.Value = string(value)
		}
		fields = appendField(fields, name, f.Value)
	}
	return fields, true
}

// appendField leaves out a field that HTTP forbids, or that would change how the body is read.
func appendField(fields []stream.Field, name, value string) []stream.Field {
	name = strings.ToLower(name)
	framing := name == "content-type" || name == "content-length" || name == "content-encoding" || name == "trailer" || name == "te"
	if framing || stream.HopByHop(name) || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return fields
	}
	return append(fields, stream.Field{Name: name, Value: strings.Trim(value, " \t")})
}
