package protocol

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/stream"
)

// Reserved reports whether a field belongs to gRPC or HTTP itself, so that
// users' metadata cannot set it.
func Reserved(name string) bool {
	switch name {
	case "content-type", "user-agent", "te",
		"grpc-message-type", "grpc-encoding", "grpc-message", "grpc-status", "grpc-timeout":
		return true
	}
	return name != "" && name[0] == ':'
}

// hopByHop reports the fields that make an HTTP/2 message malformed
// (RFC 9113, section 8.2.2) or would contradict the body's framing.
func hopByHop(name string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "content-length":
		return true
	}
	return false
}

// Binary reports whether a field's values are bytes, sent in base64.
func Binary(name string) bool { return strings.HasSuffix(name, "-bin") }

// AppendMetadata appends md as fields, each name after prefix, leaving out
// reserved names.
func AppendMetadata(fields []stream.Field, prefix string, md metadata.MD) []stream.Field {
	for name, values := range md {
		// A map converted from an http.Header has capitals, as in Content-Length.
		if name = strings.ToLower(name); Reserved(name) || hopByHop(name) {
			continue
		}
		binary := Binary(name)
		for _, value := range values {
			if binary {
				value = EncodeBinary([]byte(value))
			}
			fields = append(fields, stream.Field{Name: prefix + name, Value: value})
		}
	}
	return fields
}

// EncodeBinary encodes a value of a binary field.
func EncodeBinary(p []byte) string { return base64.RawStdEncoding.EncodeToString(p) }

// DecodeBinary decodes one value of a binary field, padded or not.
func DecodeBinary(value string) ([]byte, error) {
	if len(value)%4 == 0 {
		return base64.StdEncoding.DecodeString(value)
	}
	return base64.RawStdEncoding.DecodeString(value)
}

// AddField adds a received field to md. A binary field is decoded, and may hold
// several values that a proxy joined with commas. With a nil md it only checks.
func AddField(md metadata.MD, f stream.Field) error {
	if !Binary(f.Name) {
		if md != nil {
			md[f.Name] = append(md[f.Name], f.Value)
		}
		return nil
	}
	for part := range strings.SplitSeq(f.Value, ",") {
		value, err := DecodeBinary(strings.Trim(part, " \t"))
		if err != nil {
			return fmt.Errorf("malformed binary metadata %q in header %q: %w", f.Value, f.Name, err)
		}
		if md != nil {
			md[f.Name] = append(md[f.Name], string(value))
		}
	}
	return nil
}

// hidden reports the fields of a request that a handler does not see.
func hidden(name string) bool {
	return Reserved(name) && name != "content-type" && name != "user-agent"
}

// RequestMetadata builds the metadata that a handler sees, as grpc-go does. The
// caller has checked the head's binary fields with AddField.
func RequestMetadata(head *stream.Head) metadata.MD {
	size := 1 // a map of up to eight is a third of the size of the next
	for _, f := range head.Fields {
		if !hidden(f.Name) {
			size++
		}
	}
	md := make(metadata.MD, size)
	// One array backs every first value; the capped slices keep appends apart.
	values := make([]string, 0, size)
	add := func(name, value string) {
		values = append(values, value)
		md[name] = values[len(values)-1 : len(values) : len(values)]
	}
	authority := head.Authority
	for _, f := range head.Fields {
		switch {
		case f.Name == "host":
			if authority == "" {
				authority = f.Value
			}
		case hidden(f.Name):
		case Binary(f.Name) || md[f.Name] != nil:
			_ = AddField(md, f) // checked when the call was accepted
		default:
			add(f.Name, f.Value)
		}
	}
	if authority != "" {
		add(":authority", authority)
	}
	return md
}

// RequestValue returns the first value that RequestMetadata has for a name in
// lower case, or "".
func RequestValue(head *stream.Head, name string) string {
	switch {
	case name == ":authority":
		return cmp.Or(head.Authority, head.Get("host"))
	case name == "host" || hidden(name):
		return ""
	case !Binary(name):
		return head.Get(name)
	}
	first, _, _ := strings.Cut(head.Get(name), ",")
	value, _ := DecodeBinary(strings.Trim(first, " \t")) // It was checked when the call was accepted.
	return string(value)
}

// ValidateMetadata checks that md can be sent: names of [0-9a-z-_.], and
// printable ASCII in all but binary values.
func ValidateMetadata(md metadata.MD) error {
	for name, values := range md {
		if err := ValidatePair(name, values...); err != nil {
			return err
		}
	}
	return nil
}

// ValidatePair is ValidateMetadata for one name.
func ValidatePair(name string, values ...string) error {
	if name == "" {
		return fmt.Errorf("there is an empty key in the header")
	}
	if name[0] == ':' {
		return nil // reserved, and never sent
	}
	for i := range len(name) {
		if c := name[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_' {
			return fmt.Errorf("header key %q contains illegal characters not in [0-9a-z-_.]", name)
		}
	}
	if Binary(name) {
		return nil
	}
	for _, value := range values {
		for i := range len(value) {
			if value[i] < 0x20 || value[i] > 0x7e {
				return fmt.Errorf("header key %q contains value with non-printable ASCII characters", name)
			}
		}
	}
	return nil
}
