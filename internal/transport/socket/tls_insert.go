package socket

import (
	"crypto/tls"
	"net"
	"reflect"
	"unsafe"
)

// Exclusive marks a connection that has finished its TLS handshake and that no
// other code holds, so that New may put a filter under it. It takes a *tls.Conn,
// bare or as grpc-go's own credentials wrap it, and returns anything else as it is.
func Exclusive(c net.Conn) net.Conn {
	if secure, ok := unwrapSyscallConn(c).(*tls.Conn); ok {
		return exclusive{secure}
	}
	return c
}

type exclusive struct{ *tls.Conn }

// unwrapSyscallConn removes the wrapper with which grpc-go adds a SyscallConn
// method. The wrapper's type is internal, but its field is exported.
func unwrapSyscallConn(c net.Conn) net.Conn {
	wrapper := reflect.Indirect(reflect.ValueOf(c))
	t := wrapper.Type()
	if t.Kind() != reflect.Struct || t.PkgPath() != "google.golang.org/grpc/internal/credentials" || t.Name() != "syscallConn" {
		return c
	}
	if field := wrapper.FieldByName("Conn"); field.IsValid() {
		if inner, ok := reflect.TypeAssert[net.Conn](field); ok {
			return inner
		}
	}
	return c
}

// insertFilter puts a filter between c and its socket. If it returns nil, c is
// as it was, and is left to Read and Write.
//
// It replaces c's private reference to the socket. A wrapper given to the
// handshake would need no such thing, but would take the socket's place in
// tls.ClientHelloInfo, where users' callbacks assert its type.
func insertFilter(c *tls.Conn) *filter {
	if mayRenegotiate(c) {
		return nil
	}
	socket := c.NetConn()
	direct := newDirect(socket)
	field := reflect.ValueOf(c).Elem().FieldByName("conn")
	if direct == nil || !field.IsValid() || field.Type() != reflect.TypeFor[net.Conn]() {
		return nil
	}
	f := &filter{Conn: socket, tls: c, direct: direct}
	reference := (*net.Conn)(unsafe.Pointer(field.UnsafeAddr()))
	before := *reference
	*reference = f
	if c.NetConn() != net.Conn(f) {
		*reference = before
		return nil
	}
	return f
}

// mayRenegotiate reports whether a Read could start another handshake, which
// unlike a record cannot be interrupted. crypto/tls documents that it refuses to
// export keys from such a connection.
func mayRenegotiate(c *tls.Conn) bool {
	state := c.ConnectionState()
	if !state.HandshakeComplete {
		return true
	}
	if state.Version >= tls.VersionTLS13 {
		return false
	}
	_, err := state.ExportKeyingMaterial("EXPERIMENTAL godwit", nil, 1)
	return err != nil
}
