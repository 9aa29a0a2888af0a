package grpcwire

import (
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// DetailsField carries a google.rpc.Status with the error's details.
const DetailsField = "grpc-status-details-bin"

var okTrailers = []stream.Field{{Name: "grpc-status", Value: "0"}}

// Trailers returns the fields that end a call. The result must not be changed.
func Trailers(st *status.Status, md metadata.MD) []stream.Field {
	if st.Code() == codes.OK && st.Message() == "" && len(md) == 0 {
		return okTrailers
	}
	fields := make([]stream.Field, 0, 3+len(md))
	fields = append(fields, stream.Field{Name: "grpc-status", Value: strconv.FormatUint(uint64(st.Code()), 10)})
	if message := st.Message(); message != "" {
		fields = append(fields, stream.Field{Name: "grpc-message", Value: EncodeMessage(message)})
	}
	if p := st.Proto(); len(p.GetDetails()) > 0 {
		// A message that is not UTF-8 would fail the whole encoding.
		p.Message = strings.ToValidUTF8(p.GetMessage(), "\uFFFD")
		if details, err := proto.Marshal(p); err == nil {
			fields = append(fields, stream.Field{Name: DetailsField, Value: protocol.EncodeBinary(details)})
			if md[DetailsField] != nil {
				md = md.Copy()
				delete(md, DetailsField)
			}
		}
	}
	return protocol.AppendMetadata(fields, "", md)
}

// EncodeMessage percent-encodes a status message. Spaces at either end are
// encoded too, as a field value may not start or end with one.
func EncodeMessage(message string) string {
	const hex = "0123456789ABCDEF"
	var out []byte
	start := 0
	for i, r := range message {
		if r > ' ' && r <= '~' && r != '%' || r == ' ' && i > 0 && i < len(message)-1 {
			continue
		}
		out = append(out, message[start:i]...)
		encoded := string(r) // U+FFFD for a byte that is not UTF-8
		for _, c := range []byte(encoded) {
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
		start = i + 1
		if strings.HasPrefix(message[i:], encoded) {
			start = i + len(encoded)
		}
	}
	if out == nil {
		return message
	}
	return string(append(out, message[start:]...))
}

// DecodeMessage reverses EncodeMessage, keeping malformed escapes as they are.
func DecodeMessage(value string) string {
	if !strings.Contains(value, "%") {
		return value
	}
	out := make([]byte, 0, len(value))
	for i := 0; i < len(value); i++ {
		if value[i] == '%' && i+2 < len(value) {
			if c, err := strconv.ParseUint(value[i+1:i+3], 16, 8); err == nil {
				out = append(out, byte(c))
				i += 2
				continue
			}
		}
		out = append(out, value[i])
	}
	return string(out)
}
