package httpserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
)

// An abandoning handler ends its response behind a Send of another goroutine,
// and reports how that went.
type abandoning chan error

func (sent abandoning) ServeStream(s stream.Server) {
	first := make(chan error)
	go func() {
		first <- s.Send(stream.Batch{Head: &stream.Head{Status: http.StatusOK}, Data: buffer.From([]byte("last"))})
	}()
	s.Unblock()
	err := <-first
	if err == nil {
		err = s.Send(stream.Batch{End: true})
	}
	sent <- err
}

func TestSendBehindAnEndedCallWaitsOnlySoLong(t *testing.T) {
	for parser, plain := range map[string]bool{"http1": true, "net/http": false} {
		t.Run(parser, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sent := make(abandoning, 1)
				client, socket := net.Pipe()
				defer client.Close()
				go NewServerConn(socket, nil, stream.Link{Context: t.Context()}, &ServerConfig{
					Config: http1.Config{Handler: sent, Takes: func(*stream.Head) bool { return plain }},
				}).Serve()
				const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

				// A slow client gets it all, and keeps its connection.
				_, _ = io.WriteString(client, request)
				time.Sleep(http1.LastSendTime - time.Second)
				response, err := http.ReadResponse(bufio.NewReader(client), nil)
				if err != nil {
					t.Fatal(err)
				}
				if body, err := io.ReadAll(response.Body); string(body) != "last" || err != nil || <-sent != nil {
					t.Fatalf("got %q, %v", body, err)
				}

				began := time.Now()
				_, _ = io.WriteString(client, request)
				if err := <-sent; err == nil || time.Since(began) != http1.LastSendTime {
					t.Errorf("a send to a client that does not read got %v after %v", err, time.Since(began))
				}
				if rest, err := io.ReadAll(client); len(rest) > 0 || err != nil {
					t.Errorf("got %q, %v; want the connection closed", rest, err)
				}
			})
		})
	}
}
