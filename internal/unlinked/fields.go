// Package unlinked reads and writes a few small protobuf messages without their
// generated packages. Such a package registers its types when it is imported,
// so the linker keeps all of it: these would add 320 kB to every server.
package unlinked

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// fields yields the values of one field in an encoded message, without their
// length if they have one. It stops at anything malformed.
func fields(message []byte, number protowire.Number, kind protowire.Type) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			gotNumber, gotKind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			_, _, tagSize := protowire.ConsumeTag(message)
			value := message[tagSize:size]
			message = message[size:]
			if gotNumber != number || gotKind != kind {
				continue
			}
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if !yield(value) {
				return
			}
		}
	}
}

// stringField returns a field's last value, which is the one that counts.
func stringField(message []byte, number protowire.Number) string {
	var last []byte
	for last = range fields(message, number, protowire.BytesType) {
	}
	return string(last)
}

func appendString(message []byte, number protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(message, number, protowire.BytesType), value)
}
