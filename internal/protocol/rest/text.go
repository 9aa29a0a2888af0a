package rest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

// This file reads one value of a field from the text of a path or a query.

const (
	// maxQuoted is how much of a client's text an error repeats.
	maxQuoted = 100
	// maxTextDepth bounds the nesting of the JSON that a parameter gives a Struct or a Value.
	maxTextDepth = 100
)

func setText(m protoreflect.Message, field protoreflect.FieldDescriptor, text string) error {
	value, err := parseValue(field, text, func() protoreflect.Value { return m.NewField(field) })
	if err == nil {
		m.Set(field, value)
	}
	return err
}

func appendText(m protoreflect.Message, field protoreflect.FieldDescriptor, text string) error {
	list := m.Mutable(field).List()
	value, err := parseValue(field, text, list.NewElement)
	if err == nil {
		list.Append(value)
	}
	return err
}

// parseValue calls blank if the value is a message.
func parseValue(field protoreflect.FieldDescriptor, text string, blank func() protoreflect.Value) (protoreflect.Value, error) {
	if field.Message() == nil {
		return parseScalar(field, text)
	}
	if !httprule.HasTextForm(field) {
		return protoreflect.Value{}, fmt.Errorf("a %s cannot be written as one value", field.Message().FullName())
	}
	value := blank()
	return value, parseMessage(value.Message(), text)
}

func parseScalar(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	value, err := parseKind(field, text)
	if err == nil {
		return value, nil
	}
	typeName := field.Kind().String()
	if field.Enum() != nil {
		typeName = string(field.Enum().FullName())
	}
	return value, notA(typeName, text)
}

func notA(typeName, text string) error {
	return fmt.Errorf("%.*q is not a valid %s", maxQuoted, text, typeName)
}

var errSyntax = errors.New("invalid syntax")

func parseKind(field protoreflect.FieldDescriptor, text string) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		if !utf8.ValidString(text) {
			return protoreflect.Value{}, errSyntax
		}
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		v, err := strconv.ParseBool(text)
		return protoreflect.ValueOfBool(v), err
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		v, err := strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(v)), err
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		v, err := strconv.ParseInt(text, 10, 64)
		return protoreflect.ValueOfInt64(v), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		v, err := strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(v)), err
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		v, err := strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(v), err
	case protoreflect.FloatKind:
		v, err := parseFloat(text, 32)
		return protoreflect.ValueOfFloat32(float32(v)), err
	case protoreflect.DoubleKind:
		v, err := parseFloat(text, 64)
		return protoreflect.ValueOfFloat64(v), err
	case protoreflect.EnumKind:
		return parseEnum(field.Enum().Values(), text)
	}
	v, err := parseBytes(text)
	return protoreflect.ValueOfBytes(v), err
}

// parseFloat takes decimal numbers and JSON's three names, but not Go's other spellings.
func parseFloat(text string, bits int) (float64, error) {
	switch text {
	case "NaN":
		return math.NaN(), nil
	case "Infinity":
		return math.Inf(1), nil
	case "-Infinity":
		return math.Inf(-1), nil
	}
	if strings.Trim(text, "0123456789+-.eE") != "" {
		return 0, errSyntax
	}
	return strconv.ParseFloat(text, bits)
}

// parseEnum takes a value's name or its number.
func parseEnum(values protoreflect.EnumValueDescriptors, text string) (protoreflect.Value, error) {
	if named := values.ByName(protoreflect.Name(text)); named != nil {
		return protoreflect.ValueOfEnum(named.Number()), nil
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || values.ByNumber(protoreflect.EnumNumber(number)) == nil {
		return protoreflect.Value{}, errSyntax
	}
	return protoreflect.ValueOfEnum(protoreflect.EnumNumber(number)), nil
}

var toStandardAlphabet = strings.NewReplacer("-", "+", "_", "/")

// parseBytes takes either alphabet of base64, padded or not.
func parseBytes(text string) ([]byte, error) {
	text = toStandardAlphabet.Replace(text)
	if strings.HasSuffix(text, "=") {
		return base64.StdEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}

// parseMessage fills in one of the types that httprule.HasTextForm names.
func parseMessage(m protoreflect.Message, text string) error {
	descriptor := m.Descriptor()
	if httprule.IsWrapper(descriptor) {
		return setText(m, descriptor.Fields().Get(0), text)
	}
	var ok bool
	switch descriptor.Name() {
	case "Timestamp":
		ok = parseTimestamp(m, text)
	case "Duration":
		ok = parseDuration(m, text)
	case "FieldMask":
		return parseMask(m, text)
	case "Empty":
		ok = text == "" || text == "{}"
	default:
		ok = parseJSON(m, text)
	}
	if !ok {
		return notA(string(descriptor.FullName()), text)
	}
	return nil
}

func parseTimestamp(m protoreflect.Message, text string) bool {
	t, err := time.Parse(time.RFC3339Nano, strings.Trim(text, `"`))
	if year := t.UTC().Year(); err != nil || year < 1 || year > 9999 {
		return false
	}
	setSeconds(m, t.Unix(), int32(t.Nanosecond()))
	return true
}

// parseDuration takes Go's form, such as "1h30m". JSON's form is a case of that, but has a wider range.
func parseDuration(m protoreflect.Message, text string) bool {
	text = strings.Trim(text, `"`)
	d, err := time.ParseDuration(text)
	if err != nil {
		return parseJSON(m, strconv.Quote(text))
	}
	setSeconds(m, int64(d/time.Second), int32(d%time.Second))
	return true
}

func setSeconds(m protoreflect.Message, seconds int64, nanos int32) {
	fields := m.Descriptor().Fields()
	m.Set(fields.ByName("seconds"), protoreflect.ValueOfInt64(seconds))
	m.Set(fields.ByName("nanos"), protoreflect.ValueOfInt32(nanos))
}

// parseMask keeps the paths as they are spelled.
func parseMask(m protoreflect.Message, text string) error {
	if text == "" {
		return nil
	}
	return setFromPath(m, httprule.FieldPath{m.Descriptor().Fields().Get(0)}, text)
}

func parseJSON(m protoreflect.Message, text string) bool {
	return protojson.UnmarshalOptions{RecursionLimit: maxTextDepth}.Unmarshal([]byte(text), m.Interface()) == nil
}
