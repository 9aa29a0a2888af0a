// Package fastpb encodes and decodes the structs that protoc-gen-go generates,
// with the results of proto.Marshal and proto.Unmarshal. It knows nothing of
// calls or framing.
//
// Each message type gets a table, made once from its descriptor and its struct.
// The encoder writes backwards, so it knows each length when it needs it and has
// no sizing pass. The decoder looks each tag up in the table and stores the value
// at its offset.
//
// The package words no error of its own. Whatever it does not understand goes to
// package proto: a type whose layout is not the expected one, a type with lazy
// fields, extensions, and bytes that are malformed or nested near the limit. With
// the purego tag, and on 32-bit and big-endian processors, everything does.
package fastpb

// Options choose where a decoded message's memory comes from. With none of them,
// every value is allocated alone, as package proto does it.
type Options struct {
	// Batch takes values from slabs, so that a kept one pins its neighbours.
	Batch bool
	// Recycled says that nobody else holds any part of the message, so its lists,
	// their elements and its bytes may be overwritten.
	Recycled bool
	// Share, if positive, is the length from which a bytes field points into the
	// input instead of being a copy.
	Share int
}
