package rabbitmq

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

func TestStuckQueryDoesNotHoldUpTheNext(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	// Any later, and the library would have given up on the first by itself.
	if err := listener.SetDeadline(time.Now().Add(queryTimeout - time.Second)); err != nil {
		t.Fatal(err)
	}
	s := newStreams(&provider.Endpoint{Host: "127.0.0.1"}, int(netip.MustParseAddrPort(listener.Addr().String()).Port()))
	defer s.close(false)
	for i := range 2 {
		ctx, giveUp := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- s.query(ctx, func(*stream.Environment) error { return nil }) }()
		silent, err := listener.Accept()
		giveUp()
		if err != nil {
			t.Fatalf("query %d did not dial: %v", i, err)
		}
		defer silent.Close()
		if <-result == nil {
			t.Fatalf("query %d succeeded without an answer", i)
		}
	}
}
