package jsonwire

import (
	"bytes"
	"encoding/base64"
	"hash/maphash"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/wirevalue"
)

// AppendWire appends the encoding of the message that text describes.
func (p *Plan) AppendWire(out, text []byte) ([]byte, bool) {
	d := decoder{text: text, out: out}
	ok := d.message(p, 0)
	d.skipSpace()
	return d.out, ok && len(d.text) == 0
}

type decoder struct {
	text []byte // what is left
	out  []byte
}

func (d *decoder) skipSpace() {
	for len(d.text) > 0 && (d.text[0] == ' ' || d.text[0] == '\n' || d.text[0] == '\t' || d.text[0] == '\r') {
		d.text = d.text[1:]
	}
}

// take consumes c if it is next, but for spaces.
func (d *decoder) take(c byte) bool {
	d.skipSpace()
	return d.takeAdjacent(c)
}

func (d *decoder) takeAdjacent(c byte) bool {
	found := len(d.text) > 0 && d.text[0] == c
	if found {
		d.text = d.text[1:]
	}
	return found
}

func (d *decoder) takeWord(word string) bool {
	found := len(d.text) >= len(word) && string(d.text[:len(word)]) == word
	if found {
		d.text = d.text[len(word):]
	}
	return found
}

// plainString consumes a string without escapes.
func (d *decoder) plainString() ([]byte, bool) {
	if !d.take('"') {
		return nil, false
	}
	n := plainLen(d.text)
	contents := d.text[:n]
	d.text = d.text[n:]
	return contents, d.takeAdjacent('"')
}

// members consumes an object or array, with member consuming each of its members.
func (d *decoder) members(opening, closing byte, member func() bool) bool {
	if !d.take(opening) {
		return false
	}
	if d.take(closing) {
		return true
	}
	for member() {
		if !d.take(',') {
			return d.take(closing)
		}
	}
	return false
}

func (d *decoder) message(p *Plan, depth int) bool {
	if p.special != nil {
		return p.timestamp && d.timestamp() || d.special(p.special)
	}
	var (
		seen   [maxFields / 64]uint64
		oneofs uint64
	)
	return depth <= maxDepth && d.members('{', '}', func() bool {
		name, ok := d.plainString()
		f := p.byName[string(name)]
		if !ok || f == nil || !d.take(':') || seen[f.index/64]&(1<<(f.index%64)) != 0 {
			return false
		}
		seen[f.index/64] |= 1 << (f.index % 64)
		d.skipSpace()
		switch {
		case d.takeWord("null"):
			return true
		case f.list:
			return d.members('[', ']', func() bool { return d.value(f, depth) })
		case f.mapped:
			return d.entries(f, depth)
		case oneofs&f.oneof != 0:
			return false
		}
		oneofs |= f.oneof
		return d.value(f, depth)
	})
}

var keySeed = maphash.MakeSeed()

func (d *decoder) entries(f *field, depth int) bool {
	key, value := &f.message.fields[0], &f.message.fields[1]
	seen := map[uint64]bool{} // a collision only sends the message to protojson
	return d.members('{', '}', func() bool {
		d.out = append(d.out, f.tag...)
		start := wirevalue.BeginLength(&d.out)
		ok := false
		if key.kind == protoreflect.StringKind {
			ok = d.value(key, depth)
		} else if d.take('"') {
			d.out = append(d.out, key.tag...)
			ok = d.numeric(key) && d.takeAdjacent('"')
		}
		hash := maphash.Bytes(keySeed, d.out[start:])
		if !ok || seen[hash] || !d.take(':') || !d.value(value, depth) {
			return false
		}
		seen[hash] = true
		wirevalue.EndLength(&d.out, start)
		return true
	})
}

// value translates one value of a field, with its tag.
func (d *decoder) value(f *field, depth int) (ok bool) {
	d.skipSpace()
	d.out = append(d.out, f.tag...)
	if f.wireType != protowire.BytesType {
		return d.scalar(f)
	}
	start := wirevalue.BeginLength(&d.out)
	switch f.kind {
	case protoreflect.MessageKind:
		ok = d.message(f.message, depth+1)
	case protoreflect.StringKind:
		d.out, d.text, ok = unquote(d.out, d.text)
	default:
		ok = d.base64()
	}
	wirevalue.EndLength(&d.out, start)
	return ok
}

func (d *decoder) base64() bool {
	if !d.takeAdjacent('"') {
		return false
	}
	text, rest, closed := bytes.Cut(d.text, []byte{'"'})
	out, err := base64.StdEncoding.AppendDecode(d.out, text)
	whole := base64.StdEncoding.EncodedLen(len(out)-len(d.out)) == len(text) // the decoder skips line breaks
	d.out, d.text = out, rest
	return closed && whole && err == nil
}

func (d *decoder) scalar(f *field) bool {
	switch quoted := len(d.text) > 0 && d.text[0] == '"'; {
	case !quoted:
		return d.numeric(f)
	case f.kind == protoreflect.EnumKind:
		name, ok := d.plainString()
		named := f.enum.ByName(protoreflect.Name(name))
		if !ok || named == nil {
			return false
		}
		d.out = protowire.AppendVarint(d.out, uint64(named.Number()))
		return true
	}
	d.text = d.text[1:]
	return f.kind != protoreflect.BoolKind && d.numeric(f) && d.takeAdjacent('"')
}

// numeric translates a bare number or truth value. The caller checks what follows.
func (d *decoder) numeric(f *field) bool {
	if f.kind == protoreflect.BoolKind {
		truth := d.takeWord("true")
		d.out = append(d.out, byte(protowire.EncodeBool(truth)))
		return truth || d.takeWord("false")
	}
	n := numberLen(d.text)
	bits, ok := wirevalue.ParseNumber(f.kind, string(d.text[:n]))
	d.text = d.text[n:]
	d.out = wirevalue.AppendBits(d.out, f.wireType, bits)
	return ok
}

func (d *decoder) special(t protoreflect.MessageType) bool {
	n, m := valueLen(d.text), t.New().Interface()
	err := protojson.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(d.text[:n], m)
	d.text = d.text[n:]
	if err != nil {
		return false
	}
	out, err := proto.MarshalOptions{}.MarshalAppend(d.out, m)
	if err == nil {
		d.out = out
	}
	return err == nil
}
