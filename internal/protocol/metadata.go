package protocol

import (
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

// Binary reports whether a field's values are bytes, sent in base64.
func Binary(name string) bool { return strings.HasSuffix(name, "-bin") }

// AppendMetadata appends md as fields, each name after prefix, leaving out
// reserved names.
func AppendMetadata(fields []stream.Field, prefix string, md metadata.MD) []stream.Field {
	for name, values := range md {
		// A map converted from an http.Header has capitals, as in Content-Length.
		name = strings.ToLower(name)
		breaksFraming := stream.HopByHop(name) || name == "content-length"
		if Reserved(name) || breaksFraming {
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
	for i := range head.Fields {
		if !hidden(head.Fields[i].Name) {
			size++
		}
	}
	md := make(metadata.MD, size)
	// One array backs every value; the capped slices keep appends apart.
	values := make([]string, size)
	add := func(name, value string) {
		values[0] = value
		md[name], values = values[:1:1], values[1:]
	}
	for _, f := range head.Fields {
		if f.Name == "host" || hidden(f.Name) {
			continue
		}
		// A name is seldom repeated, so that is found out afterwards, saving a look-up.
		names := len(md)
		add(f.Name, f.Value)
		if repeated := len(md) == names; repeated {
			clear(md)
			addEveryField(md, head)
			break
		}
		if Binary(f.Name) {
			md[f.Name] = nil
			_ = AddField(md, f) // It was checked when the call was accepted.
		}
	}
	if authority := RequestValue(head, ":authority"); authority != "" {
		add(":authority", authority)
	}
	return md
}

func addEveryField(md metadata.MD, head *stream.Head) {
	for _, f := range head.Fields {
		if f.Name != "host" && !hidden(f.Name) {
			_ = AddField(md, f) // It was checked when the call was accepted.
		}
	}
}

// RequestValue returns the first value that RequestMetadata has for a name in
// lower case, or "".
func RequestValue(head *stream.Head, name string) string {
	switch {
	case name == ":authority":
		return head.Host()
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
	if !validName(name) {
		return fmt.Errorf("header key %q contains illegal characters not in [0-9a-z-_.]", name)
	}
	if Binary(name) {
		return nil
	}
	for _, value := range values {
		if !printable(value) {
			return fmt.Errorf("header key %q contains value with non-printable ASCII characters", name)
		}
	}
	return nil
}

func validName(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_' {
			return false
		}
	}
	return true
}

func printable(value string) bool {
	for i := range len(value) {
		if value[i] < 0x20 || value[i] > 0x7e {
			return false
		}
	}
	return true
}
