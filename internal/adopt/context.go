package adopt

import (
	"context"
	"net"
	"reflect"

	"google.golang.org/grpc"
)

// A contextKey is one of grpc-go's unexported keys, each of which has a type of its own.
type contextKey struct {
	pkg, typeName string
}

const grpcPackage = "google.golang.org/grpc"

var (
	serverKey  = contextKey{grpcPackage, "grpc.serverKey"}
	rpcInfoKey = contextKey{grpcPackage, "grpc.rpcInfoContextKey"}
	socketKey  = contextKey{grpcPackage + "/internal/transport", "transport.connectionKey"}
)

func (k contextKey) is(key any) bool {
	t := reflect.TypeOf(key)
	return t != nil && t.String() == k.typeName && t.PkgPath() == k.pkg
}

type serverContext struct {
	context.Context
	server *grpc.Server
}

func (c *serverContext) Value(key any) any {
	if serverKey.is(key) {
		return c.server
	}
	return c.Context.Value(key)
}

// IsSocketKey reports whether package authz is asking for a call's socket.
func IsSocketKey(key any) bool { return socketKey.is(key) }

// AddressOnly returns the answer to that: a closed connection with the socket's
// addresses, which are all that authz needs. Not every call has a socket.
func AddressOnly(local, remote net.Addr) net.Conn {
	closed, other := net.Pipe()
	_ = closed.Close() // A pipe's Close cannot fail.
	_ = other.Close()
	return addressOnly{closed, local, remote}
}

type addressOnly struct {
	net.Conn
	local, remote net.Addr
}

func (c addressOnly) LocalAddr() net.Addr  { return c.local }
func (c addressOnly) RemoteAddr() net.Addr { return c.remote }
