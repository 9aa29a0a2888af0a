package rabbitmq

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// Whatever a table holds, the library gets one that it can read, and no byte is lost.
func FuzzGuardHeaders(f *testing.F) {
	f.Add(appendInteger(nil, "plain", 1))
	f.Add(append(appendInteger(nil, "x-delivery-count", 3), "\x03oddL12345678"...))
	f.Add(bytes.Repeat([]byte("\x01aV"), maxEntries+1))
	f.Add([]byte("\x01aS\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, table []byte) {
		payload := make([]byte, propertiesOffset)
		binary.BigEndian.PutUint16(payload[flagsOffset:], headersFlag)
		payload = append(binary.BigEndian.AppendUint32(payload, uint32(len(table))), table...)
		frame := appendFrame(nil, headerFrame, []byte{0, 1}, payload)

		frames := guardHeaders(frame, 0)
		if readableTable(table, 0) {
			if !bytes.Equal(frames, frame) {
				t.Fatal("a readable frame was changed")
			}
			return
		}
		payload, frames, _ = cutLong(frames[3:])
		_, outer, _, ok := cutHeaders(payload)
		if !ok || !readableTable(outer, 0) {
			t.Fatalf("the new table is unreadable: %q", outer)
		}
		var packed []byte
		for len(frames) > 1 {
			var part []byte
			part, frames, _ = cutLong(frames[4:])
			packed = append(packed, part...)
		}
		marks := appendInteger(appendInteger(nil, packedHeader, len(packed)), unreadableHeader, 1)
		lifted, marked := bytes.CutSuffix(outer, marks)
		bodySize := binary.BigEndian.Uint64(payload[bodySizeOffset:])
		if !marked || len(lifted)+len(packed) != len(table) || bodySize != uint64(len(packed)) {
			t.Fatalf("%q became %q and %q", table, outer, packed)
		}
		salvageTable(packed)
	})
}
