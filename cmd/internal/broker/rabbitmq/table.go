package rabbitmq

import (
	"encoding/binary"
	"encoding/hex"

	amqp "github.com/rabbitmq/amqp091-go"
)

// These are the limits of amqp091-go 1.17 on a table or an array.
const (
	maxEntries = 8192
	maxDepth   = 32
)

// A field is one encoded value of a table or an array.
type field struct {
	kind byte
	// data leaves out the length that some kinds start with.
	data []byte
}

func cutBytes(data []byte, n uint32) (head, rest []byte, ok bool) {
	if uint64(n) > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:n], data[n:], true
}

// cutShort cuts off a string whose length takes one byte.
func cutShort(data []byte) (head, rest []byte, ok bool) {
	if len(data) < 1 {
		return nil, nil, false
	}
	return cutBytes(data[1:], uint32(data[0]))
}

// cutLong cuts off a string whose length takes four bytes.
func cutLong(data []byte) (head, rest []byte, ok bool) {
	if len(data) < 4 {
		return nil, nil, false
	}
	return cutBytes(data[4:], binary.BigEndian.Uint32(data))
}

// cutField knows exactly the kinds that the library does.
func cutField(data []byte) (f field, rest []byte, ok bool) {
	if len(data) == 0 {
		return f, nil, false
	}
	f.kind, data = data[0], data[1:]
	switch f.kind {
	case 'V':
		rest, ok = data, true
	case 't', 'b', 'B':
		f.data, rest, ok = cutBytes(data, 1)
	case 's', 'u':
		f.data, rest, ok = cutBytes(data, 2)
	case 'I', 'i', 'f':
		f.data, rest, ok = cutBytes(data, 4)
	case 'D':
		f.data, rest, ok = cutBytes(data, 5)
	case 'l', 'd', 'T':
		f.data, rest, ok = cutBytes(data, 8)
	case 'S', 'x', 'A', 'F':
		f.data, rest, ok = cutLong(data)
	}
	return f, rest, ok
}

func cutEntry(table []byte) (name []byte, value field, rest []byte, ok bool) {
	name, rest, ok = cutShort(table)
	if ok {
		value, rest, ok = cutField(rest)
	}
	return name, value, rest, ok
}

// readableTable reports whether the library would read an encoded table.
func readableTable(table []byte, depth int) bool {
	for count := 1; len(table) > 0; count++ {
		_, value, rest, ok := cutEntry(table)
		if !ok || count > maxEntries || !value.readable(depth) {
			return false
		}
		table = rest
	}
	return true
}

func readableArray(array []byte, depth int) bool {
	for count := 1; len(array) > 0; count++ {
		value, rest, ok := cutField(array)
		if !ok || count > maxEntries || !value.readable(depth) {
			return false
		}
		array = rest
	}
	return true
}

func (f field) readable(depth int) bool {
	switch f.kind {
	case 'F':
		return depth < maxDepth && readableTable(f.data, depth+1)
	case 'A':
		return depth < maxDepth && readableArray(f.data, depth+1)
	}
	return true
}

// salvageTable reads a table that the library refused, up to its first entry of
// an unknown kind. Values other than text and integers come out in hexadecimal.
func salvageTable(table []byte) amqp.Table {
	headers := make(amqp.Table)
	for {
		name, value, rest, ok := cutEntry(table)
		if !ok {
			return headers
		}
		switch value.kind {
		case 'S', 'x':
			headers[string(name)] = string(value.data)
		case 'I':
			headers[string(name)] = int32(binary.BigEndian.Uint32(value.data))
		case 'l':
			headers[string(name)] = int64(binary.BigEndian.Uint64(value.data))
		default:
			headers[string(name)] = hex.EncodeToString(value.data)
		}
		table = rest
	}
}
