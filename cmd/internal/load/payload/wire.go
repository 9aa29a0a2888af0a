package payload

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// wireField is every occurrence of one field number in a message.
type wireField struct {
	number protowire.Number
	raw    []byte // with the tags
	values []wireValue
}

type wireValue struct {
	kind   protowire.Type
	number uint64
	bytes  []byte
}

// splitFields also returns the bytes from the first that is not part of a field.
func splitFields(raw []byte) (fields []wireField, rest []byte) {
	index := map[protowire.Number]int{}
	for len(raw) > 0 {
		number, kind, length := protowire.ConsumeField(raw)
		if length < 0 || number > protowire.MaxValidNumber {
			break
		}
		_, _, tagLength := protowire.ConsumeTag(raw)
		if _, seen := index[number]; !seen {
			index[number] = len(fields)
			fields = append(fields, wireField{number: number})
		}
		f := &fields[index[number]]
		f.raw = append(f.raw, raw[:length]...)
		f.values = append(f.values, readValue(number, kind, raw[tagLength:length]))
		raw = raw[length:]
	}
	return fields, raw
}

// readValue takes bytes that protowire.ConsumeField has accepted.
func readValue(number protowire.Number, kind protowire.Type, raw []byte) wireValue {
	w := wireValue{kind: kind}
	switch kind {
	case protowire.VarintType:
		w.number, _ = protowire.ConsumeVarint(raw)
	case protowire.Fixed32Type:
		bits, _ := protowire.ConsumeFixed32(raw)
		w.number = uint64(bits)
	case protowire.Fixed64Type:
		w.number, _ = protowire.ConsumeFixed64(raw)
	case protowire.BytesType:
		w.bytes, _ = protowire.ConsumeBytes(raw)
	default:
		w.bytes, _ = protowire.ConsumeGroup(number, raw)
	}
	return w
}

func (w wireValue) delimited() bool {
	return w.kind == protowire.BytesType || w.kind == protowire.StartGroupType
}

func (w wireValue) show() tree.Node {
	if w.delimited() {
		return rawBytes(w.bytes)
	}
	return tree.Node{Kind: tree.Number, Text: strconv.FormatInt(int64(w.number), 10)}
}

// rawBytes shows text as a string, and anything else as {"@bytes": base64}.
func rawBytes(raw []byte) tree.Node {
	isBinary := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }
	if utf8.Valid(raw) && !bytes.ContainsFunc(raw, isBinary) {
		return tree.Node{Kind: tree.String, Text: string(raw)}
	}
	return tree.Node{Kind: tree.Object, Kids: []tree.Node{keyed("@bytes", base64Text(raw))}}
}

func base64Text(raw []byte) tree.Node {
	return tree.Node{Kind: tree.String, Text: base64.StdEncoding.EncodeToString(raw)}
}

func keyed(key string, n tree.Node) tree.Node {
	n.Key = key
	return n
}

func listOf(values []wireValue, show func(wireValue) tree.Node) tree.Node {
	list := tree.Node{Kind: tree.Array}
	for _, w := range values {
		list.Kids = append(list.Kids, show(w))
	}
	return list
}

func listOrOne(values []wireValue, show func(wireValue) tree.Node) tree.Node {
	if len(values) == 1 {
		return show(values[0])
	}
	return listOf(values, show)
}
