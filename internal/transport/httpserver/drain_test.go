package httpserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
)

type answering struct{}

func (answering) ServeStream(s stream.Server) {
	_ = s.Send(stream.Batch{Head: &stream.Head{Status: http.StatusNoContent}, End: true}) // The client checks.
}

func TestDrainingConnectionWaitsForARequestOnItsWay(t *testing.T) {
	for name, c := range map[string]struct{ plain, another bool }{
		"http1": {true, true}, "http1, idle": {true, false}, "nethttp": {false, true}, "nethttp, idle": {false, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, socket := net.Pipe()
				defer client.Close()
				conn := NewServerConn(socket, nil, stream.Link{Context: t.Context()}, &ServerConfig{
					Config: http1.Config{Handler: answering{}, Takes: func(*stream.Head) bool { return c.plain }},
				})
				go conn.Serve()
				responses := bufio.NewReader(client)
				saysClose := func() bool {
					_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: a\r\n\r\n") // The read fails too.
					response, err := http.ReadResponse(responses, nil)
					if err != nil {
						t.Fatal(err)
					}
					return response.Close
				}
				if saysClose() {
					t.Error("the connection closes before any drain")
				}
				time.Sleep(time.Minute)

				conn.Drain()
				began, want := time.Now(), stopRequestTime
				if c.another {
					want /= 2
					time.Sleep(want)
					if !saysClose() {
						t.Error("a draining connection invites another request")
					}
				}
				<-conn.Done()
				if took := time.Since(began); took != want {
					t.Errorf("the connection closed after %v, want %v", took, want)
				}
			})
		})
	}
}

func TestOldConnectionWaitsLongerForItsLastRequest(t *testing.T) {
	for name, c := range map[string]struct{ age, grace, want time.Duration }{
		"short age":  {time.Millisecond, 0, time.Millisecond + stopRequestTime},
		"long age":   {time.Minute, 0, 11 * time.Minute},
		"with grace": {time.Minute, 10 * time.Second, 65 * time.Second},
		"idle limit": {10 * time.Minute, 0, 25 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, socket := net.Pipe()
				defer client.Close()
				conn := NewServerConn(socket, []byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n"), stream.Link{Context: t.Context()}, &ServerConfig{
					Config: http1.Config{Handler: answering{}, Takes: func(*stream.Head) bool { return true }, MaxIdle: 15 * time.Minute},
					MaxAge: c.age, MaxAgeGrace: c.grace,
				})
				go conn.Serve()
				began := time.Now()
				if _, err := io.ReadAll(client); err != nil || time.Since(began) != c.want {
					t.Errorf("the connection closed after %v with %v, want %v", time.Since(began), err, c.want)
				}
			})
		})
	}
}
