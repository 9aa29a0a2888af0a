// Package codec holds Godwit's protobuf codec against package proto, on
// protobuf-go's own test schemas. It has only tests.
//
// It is a module so that it can run on two versions of protobuf-go: alone it has
// the library's, which is the oldest, and in the workspace above it the newest.
package codec
