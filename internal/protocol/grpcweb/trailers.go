package grpcweb

import (
	"encoding/binary"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/stream"
)

// flagTrailers marks the envelope that ends a response.
const flagTrailers = 0x80

// appendTrailers adds the envelope that ends a response. It leaves out fields
// that HTTP does not allow: a line break in one could forge the status.
func appendTrailers(out *buffer.Buf, fields []stream.Field) {
	start := out.Len()
	out.Extend(envelope.PrefixLen)
	for _, f := range fields {
		if !httpguts.ValidHeaderFieldName(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value) {
			continue
		}
		line := out.Extend(len(f.Name) + len(f.Value) + 4)[:0]
		line = append(append(line, f.Name...), ": "...)
		_ = append(append(line, f.Value...), "\r\n"...)
	}
	frame := out.Bytes()[start:]
	frame[0] = flagTrailers
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-envelope.PrefixLen)) // trailers are far below 4 GiB
}

// parseTrailers reads the contents of the envelope that ends a response.
func parseTrailers(block []byte) ([]stream.Field, error) {
	var fields []stream.Field
	for line := range strings.Lines(string(block)) {
		line = strings.TrimRight(line, "\r\n")
		if line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, status.Errorf(codes.Internal, "malformed gRPC-Web trailer %.100q", line)
		}
		fields = append(fields, stream.Field{Name: strings.ToLower(name), Value: strings.Trim(value, " \t")})
	}
	return fields, nil
}
