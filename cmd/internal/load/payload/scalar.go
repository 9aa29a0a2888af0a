package payload

import (
	"encoding/base64"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/tree"
	"github.com/godwit/godwit/internal/wirevalue"
)

// scalar appends a value that is not a message, without a tag, and reports
// whether it is its type's zero, for which null stands.
func (e *encoder) scalar(fd protoreflect.FieldDescriptor, n *tree.Node) (zero bool, err *fieldError) {
	kind := fd.Kind()
	switch kind {
	case protoreflect.StringKind:
		if n.Kind != tree.String && n.Kind != tree.Null {
			return false, fault(n, "expected a string in quotes, found %s", excerpt(n))
		}
		if !utf8.ValidString(n.Text) {
			return false, fault(n, "the string is not valid UTF-8")
		}
		e.out = protowire.AppendString(e.out, n.Text)
		return n.Text == "", nil
	case protoreflect.BytesKind:
		raw, ok := decodeBase64(n.Text)
		if !ok || n.Kind != tree.String && n.Kind != tree.Null {
			return false, fault(n, "expected bytes in base64, found %s", excerpt(n))
		}
		e.out = protowire.AppendBytes(e.out, raw)
		return len(raw) == 0, nil
	}
	if e.fromSheet && !fd.IsList() {
		n, err = sheetNumber(kind, n)
		if err != nil {
			return false, err
		}
	}
	bits, ok := numericBits(fd, n)
	switch {
	case !ok && kind == protoreflect.FloatKind && math.IsInf(float64(math.Float32frombits(uint32(bits))), 0):
		e.warn("%s is too large for a float, and is sent as infinity", excerpt(n))
	case !ok && kind == protoreflect.EnumKind:
		return false, unknownEnumValue(fd.Enum(), n)
	case !ok:
		return false, fault(n, "%s is not a valid %s", excerpt(n), kind)
	}
	e.out = wirevalue.AppendBits(e.out, wirevalue.TypeOf(kind), bits)
	return bits == 0, nil
}

// isNegativeZero reports whether an encoded field is a -0 that ghz leaves out,
// as it does anywhere but in a wrapper.
func isNegativeZero(fd protoreflect.FieldDescriptor, field []byte) bool {
	var bits string
	switch fd.Kind() {
	case protoreflect.FloatKind:
		bits = "\x00\x00\x00\x80"
	case protoreflect.DoubleKind:
		bits = "\x00\x00\x00\x00\x00\x00\x00\x80"
	default:
		return false
	}
	return string(field[len(field)-len(bits):]) == bits && formOf(fd.ContainingMessage()) != wrapperForm
}

// numericBits returns a number, boolean or enum as the wire holds it. Each
// may be quoted, which is how a template action usually supplies it.
func numericBits(fd protoreflect.FieldDescriptor, n *tree.Node) (uint64, bool) {
	if n.Kind == tree.Null {
		return 0, true
	}
	// An enum may well have a value called ON or NO.
	if n.Bare != "" && (fd.Enum() == nil || fd.Enum().Values().ByName(protoreflect.Name(n.Bare)) == nil) {
		old := n.AsYAML11()
		n = &old
	}
	kind := fd.Kind()
	switch kind {
	case protoreflect.BoolKind:
		return protowire.EncodeBool(n.Text == "true"), n.Text == "true" || n.Text == "false"
	case protoreflect.EnumKind:
		if value := fd.Enum().Values().ByName(protoreflect.Name(n.Text)); value != nil {
			return uint64(value.Number()), true
		}
	}
	bits, ok := wirevalue.ParseNumber(kind, n.Text)
	if ok {
		return bits, true
	}
	if whole := plainInteger(n.Text); whole != "" {
		return wirevalue.ParseNumber(kind, whole)
	}
	return bits, false
}

// plainInteger rewrites 1e3 or 1000.0 as 1000, exactly, and anything that is
// not a whole number as "".
func plainInteger(text string) string {
	// The range check keeps a huge exponent from being expanded.
	if f, err := strconv.ParseFloat(text, 64); err != nil || math.Abs(f) > 1e20 || !tree.IsNumber(text) {
		return ""
	}
	exact, ok := new(big.Rat).SetString(text)
	if !ok || !exact.IsInt() {
		return ""
	}
	return exact.Num().String()
}

// decodeBase64 takes both alphabets, padded or not.
func decodeBase64(text string) ([]byte, bool) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	raw, err := encoding.DecodeString(strings.TrimRight(text, "=\r\n"))
	return raw, err == nil
}

func unknownEnumValue(enum protoreflect.EnumDescriptor, n *tree.Node) *fieldError {
	names := make([]string, enum.Values().Len())
	for i := range names {
		names[i] = string(enum.Values().Get(i).Name())
	}
	return fault(n, "%s is not a value of %s%s", excerpt(n), enum.FullName(), tree.Suggest(n.Text, names))
}

func excerpt(n *tree.Node) string {
	const longest = 40
	text := n.JSON()
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return text
}
