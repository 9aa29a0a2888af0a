// Package httpfield converts between net/http's headers and the fields of a stream.
package httpfield

import (
	"net/http"
	"strings"

	"github.com/godwit/godwit/internal/stream"
)

// Streams spell names in lower case and net/http in canonical case. These tables
// convert the usual ones without allocating.
var toLower, toCanonical = func() (lower, canonical map[string]string) {
	lower, canonical = map[string]string{}, map[string]string{}
	for name := range strings.FieldsSeq(`accept accept-encoding accept-language authorization cache-control
		connect-accept-encoding connect-content-encoding connect-protocol-version connect-timeout-ms
		connection content-encoding content-length content-type cookie date etag grpc-accept-encoding
		grpc-encoding grpc-message grpc-status grpc-timeout last-modified location origin referer
		set-cookie te traceparent twirp-version user-agent vary x-grpc-web x-user-agent`) {
		key := http.CanonicalHeaderKey(name)
		lower[key], canonical[name] = name, key
	}
	return lower, canonical
}()

// Name returns the name of a field that has this key in a header.
func Name(key string) string {
	if name, ok := toLower[key]; ok {
		return name
	}
	return strings.ToLower(key)
}

// Key returns the key that a field has in a header.
func Key(name string) string {
	if key, ok := toCanonical[name]; ok {
		return key
	}
	return http.CanonicalHeaderKey(name)
}

// AppendAll appends a request's whole header as fields. Its hop-by-hop
// fields stay, since Connection says which others must not be passed on.
func AppendAll(fields []stream.Field, header http.Header) []stream.Field {
	for key, values := range header {
		fields = appendValues(fields, Name(key), values)
	}
	return fields
}

func appendValues(fields []stream.Field, name string, values []string) []stream.Field {
	for _, value := range values {
		fields = append(fields, stream.Field{Name: name, Value: value})
	}
	return fields
}

// AppendEndToEnd appends a header as fields, without the hop-by-hop ones.
func AppendEndToEnd(fields []stream.Field, header http.Header) []stream.Field {
	for key, values := range header {
		name := Name(key)
		if !stream.HopByHop(name) {
			fields = appendValues(fields, name, values)
		}
	}
	return fields
}

// AddTo adds fields to a header, each key after prefix.
func AddTo(header http.Header, prefix string, fields []stream.Field) {
	// One array backs every first value; the capped slices keep appends apart.
	values := make([]string, len(fields))
	for i, f := range fields {
		key := prefix + Key(f.Name)
		if earlier := header[key]; earlier != nil {
			header[key] = append(earlier, f.Value)
		} else {
			values[i] = f.Value
			header[key] = values[i : i+1 : i+1]
		}
	}
}
