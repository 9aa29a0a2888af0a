package jsonwire

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Style is a way to write JSON. The zero value is the canonical one.
type Style struct {
	ProtoNames, Defaults, EnumNumbers bool
}

// Protojson returns the options with which protojson writes in the style.
func (s Style) Protojson() protojson.MarshalOptions {
	return protojson.MarshalOptions{UseProtoNames: s.ProtoNames, EmitUnpopulated: s.Defaults, UseEnumNumbers: s.EnumNumbers}
}

// AppendJSON appends the JSON of an encoded message, whose maps are in order.
func (p *Plan) AppendJSON(out, wire []byte, style Style) ([]byte, bool) {
	e := encoder{out: out, style: style}
	ok := e.message(p, wire, 0)
	return e.out, ok
}

type encoder struct {
	out   []byte
	style Style
}

// A span is where a field's records lie in a message, one after the other.
type span struct{ start, end int }

// locate finds the fields, since the wire has them in another order than JSON.
func (p *Plan) locate(wire []byte, spans []span) bool {
	var oneofs uint64
	for at := 0; at < len(wire); {
		number, _, size := protowire.ConsumeField(wire[at:])
		if size < 0 {
			return false
		}
		if f := p.byNumber[number]; f != nil {
			s := &spans[f.index]
			if s.end == 0 && oneofs&f.oneof == 0 {
				s.start = at
			} else if s.end != at || !f.list && !f.mapped {
				return false
			}
			s.end, oneofs = at+size, oneofs|f.oneof
		}
		at += size
	}
	return true
}

func (e *encoder) message(p *Plan, wire []byte, depth int) bool {
	if p.special != nil {
		return p.timestamp && e.timestamp(wire) || e.special(p.special, wire)
	}
	if len(wire) == 0 && !e.style.Defaults {
		e.out = append(e.out, "{}"...)
		return true
	}
	spans := make([]span, 32)
	if len(p.fields) > len(spans) {
		spans = make([]span, len(p.fields))
	}
	if depth > maxDepth || !p.locate(wire, spans) {
		return false
	}
	e.out = append(e.out, '{')
	for i := range p.fields {
		f, records := &p.fields[i], wire[spans[i].start:spans[i].end]
		switch {
		case len(records) == 0 && (!e.style.Defaults || f.unset == ""):
			continue
		case e.style.ProtoNames:
			e.out = append(e.out, f.protoKey...)
		default:
			e.out = append(e.out, f.jsonKey...)
		}
		if len(records) == 0 {
			e.unset(f)
		} else if !e.field(f, records, depth) {
			return false
		}
	}
	e.close('}')
	return true
}

// unset writes what stands for a field that is not set, and a comma.
func (e *encoder) unset(f *field) {
	if e.style.EnumNumbers && f.kind == protoreflect.EnumKind && f.unset[0] == '"' {
		e.out = append(e.out, "0,"...)
		return
	}
	e.out = append(append(e.out, f.unset...), ',')
}

// close ends an object or array, each of whose members has a comma after it.
func (e *encoder) close(bracket byte) {
	if last := len(e.out) - 1; e.out[last] == ',' {
		e.out = e.out[:last]
	}
	e.out = append(e.out, bracket)
}

// field writes the value of a field's records, and a comma.
func (e *encoder) field(f *field, records []byte, depth int) bool {
	var closing byte
	if f.list {
		e.out, closing = append(e.out, '['), ']'
	} else if f.mapped {
		e.out, closing = append(e.out, '{'), '}'
	}
	for len(records) > 0 {
		var ok bool
		_, wireType, n := protowire.ConsumeTag(records) // locate has checked the records
		records = records[n:]
		if wireType == protowire.BytesType && (f.mapped || f.list && f.wireType != wireType) {
			contents, n := protowire.ConsumeBytes(records)
			records, ok = records[n:], e.several(f, contents, depth)
		} else {
			records, ok = e.value(f, records, wireType, depth)
			if ok {
				e.out = append(e.out, ',')
			}
		}
		if !ok {
			return false
		}
	}
	if closing != 0 {
		e.close(closing)
		e.out = append(e.out, ',')
	}
	return true
}

// several writes a map's entry or a packed list's values, with commas.
func (e *encoder) several(f *field, wire []byte, depth int) (ok bool) {
	if f.list {
		for len(wire) > 0 {
			wire, ok = e.value(f, wire, f.wireType, depth)
			if !ok {
				return false
			}
			e.out = append(e.out, ',')
		}
		return true
	}
	for i, after := range [...]byte{':', ','} {
		part, start := &f.message.fields[i], len(e.out)
		if len(wire) == 0 || wire[0] != part.tag[0] {
			return false
		}
		wire, ok = e.value(part, wire[1:], part.wireType, depth)
		if !ok {
			return false
		}
		if i == 0 && e.out[start] != '"' { // keys are strings
			e.out = append(slices.Insert(e.out, start, '"'), '"')
		}
		e.out = append(e.out, after)
	}
	return len(wire) == 0
}

// value writes the value that wire starts with, and returns the rest.
func (e *encoder) value(f *field, wire []byte, wireType protowire.Type, depth int) (rest []byte, ok bool) {
	var (
		bits uint64
		data []byte
		n    int
	)
	switch wireType {
	case protowire.VarintType:
		bits, n = protowire.ConsumeVarint(wire)
	case protowire.Fixed32Type:
		var low uint32
		low, n = protowire.ConsumeFixed32(wire)
		bits = uint64(low)
	case protowire.Fixed64Type:
		bits, n = protowire.ConsumeFixed64(wire)
	default:
		data, n = protowire.ConsumeBytes(wire)
	}
	ok = n >= 0 && wireType == f.wireType
	if !ok {
		return nil, false
	}
	switch f.kind {
	case protoreflect.MessageKind:
		ok = e.message(f.message, data, depth+1)
	case protoreflect.StringKind:
		e.out, ok = appendString(e.out, data)
	case protoreflect.BytesKind:
		e.out = append(base64.StdEncoding.AppendEncode(append(e.out, '"'), data), '"')
	default:
		e.out = appendNumeric(e.out, f, bits, e.style.EnumNumbers)
	}
	return wire[n:], ok
}

func appendNumeric(out []byte, f *field, bits uint64, enumNumbers bool) []byte {
	switch f.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(out, bits != 0)
	case protoreflect.FloatKind:
		return appendFloat(out, float64(math.Float32frombits(uint32(bits))), 32)
	case protoreflect.DoubleKind:
		return appendFloat(out, math.Float64frombits(bits), 64)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return strconv.AppendUint(out, bits&math.MaxUint32, 10)
	case protoreflect.Sint32Kind:
		return strconv.AppendInt(out, protowire.DecodeZigZag(bits&math.MaxUint32), 10)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return append(strconv.AppendUint(append(out, '"'), bits, 10), '"')
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return append(strconv.AppendInt(append(out, '"'), int64(bits), 10), '"')
	case protoreflect.Sint64Kind:
		return append(strconv.AppendInt(append(out, '"'), protowire.DecodeZigZag(bits), 10), '"')
	case protoreflect.EnumKind:
		if named := f.enum.ByNumber(protoreflect.EnumNumber(bits)); named != nil && !enumNumbers {
			return append(append(append(out, '"'), named.Name()...), '"')
		}
	}
	return strconv.AppendInt(out, int64(int32(bits)), 10)
}

func (e *encoder) special(t protoreflect.MessageType, wire []byte) bool {
	m := t.New().Interface()
	if proto.Unmarshal(wire, m) != nil {
		return false
	}
	out, err := e.style.Protojson().MarshalAppend(e.out, m)
	e.out = out
	return err == nil
}
