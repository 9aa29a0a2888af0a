// Package mux carries many streams over one connection: their life cycle, flow
// control, the write path, keepalive and draining. The rules are HTTP/2's; the
// bytes are a Framer's and a Parser's.
//
// A Conn and a Stream are what both ends share. A Server or a Client is a Conn with
// a role, and a serverStream or a clientStream is a Stream with a side.
//
// One goroutine reads a connection, and never waits for a handler or a write. No
// goroutine belongs to writing: see flush.go.
//
// There are two locks. Conn.mu guards the table of streams, their sending halves
// and the write path. Stream.mu guards one stream's receiving half, and is taken
// after Conn.mu. A method that ends in Locked needs the lock of its receiver, and
// one that ends in AndUnlock releases it.
package mux
