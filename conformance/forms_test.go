package conformance_test

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit"
)

// The drop-in forms may leave the work to grpc-go, on which the same calls would
// pass and prove nothing. These fixtures fail the test unless Godwit's engine ran.

// A dropInServer is grpc-go's server with its one line changed.
type dropInServer struct{ *grpc.Server }

func (s dropInServer) Serve(l net.Listener) error { return godwit.Serve(s.Server, l) }

func newDropInServer(t *testing.T, options ...grpc.ServerOption) server {
	t.Helper()
	s := grpc.NewServer(options...)
	engine, err := godwit.Adopt(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if engine.Snapshot().TotalConnections == 0 {
			t.Error("Godwit's engine served no connection")
		}
	})
	return dropInServer{s}
}

func dialDropIn(t *testing.T, address string, creds credentials.TransportCredentials) client {
	t.Helper()
	conn, err := godwit.NewClientConn(address, grpc.WithTransportCredentials(creds))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := godwit.ClientOf(conn); err != nil {
		t.Fatal(err)
	}
	return conn
}

// dialGRPCConn returns a native client as a *grpc.ClientConn.
func dialGRPCConn(t *testing.T, address string, creds credentials.TransportCredentials) client {
	t.Helper()
	conn, err := dialGodwit()(t, address, creds).(*godwit.ClientConn).GRPCConn()
	if err != nil {
		t.Fatal(err)
	}
	return conn
}
