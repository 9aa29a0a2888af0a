package httpserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
)

// A laggingSocket has a reader that a busy machine wakes late, once.
type laggingSocket struct {
	net.Conn
	lags atomic.Bool
}

func (s *laggingSocket) PlainSocket() net.Conn { return s.Conn }

func (s *laggingSocket) Read(p []byte) (int, error) {
	// net/http reads single bytes while a handler runs, to see whether the client has left.
	if len(p) > 1 && s.lags.CompareAndSwap(true, false) {
		time.Sleep(stopRequestTime * 3 / 2)
	}
	return s.Conn.Read(p)
}

func TestRequestThatWaitsInTheKernelIsServedByADrainingConnection(t *testing.T) {
	const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	for name, plain := range map[string]bool{"http1": true, "nethttp": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			client, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			accepted, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			socket := &laggingSocket{Conn: accepted}
			socket.lags.Store(true)
			conn := NewServerConn(socket, []byte(request), stream.Link{Context: t.Context()}, &ServerConfig{
				Config: http1.Config{Handler: answering{}, Takes: func(*stream.Head) bool { return plain }},
			})
			go conn.Serve()
			responses := bufio.NewReader(client)
			if _, err := http.ReadResponse(responses, nil); err != nil {
				t.Fatal(err)
			}
			for socket.lags.Load() {
				time.Sleep(time.Millisecond)
			}
			_, _ = io.WriteString(client, request) // The read fails too.
			conn.Drain()
			if _, err := http.ReadResponse(responses, nil); err != nil {
				t.Errorf("the request was lost: %v", err)
			}
			<-conn.Done()
		})
	}
}
