package httpserver

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"testing"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httphandler"
)

func TestDoubtfulFramingIsSeenHoweverItArrives(t *testing.T) {
	chunked := &http.Request{ProtoMajor: 1, ProtoMinor: 1, TransferEncoding: []string{"chunked"}}
	for text, want := range map[string]bool{
		"Content-Length: 1\r\nA: b\r\ntransfer-encoding:chunked\r\n": true,
		"Transfer-Encoding:\n chunked\n \nCONTENT-LENGTH:1\n":        true,
		"Content-Length: 1\r\n\r\nTransfer-Encoding: chunked\r\n":    false,
		"X-Content-Length: 1\r\nTransfer-Encoding: chunked\r\n":      false,
	} {
		for step := 1; step <= len(text); step++ {
			var f framingWatch
			for piece := range slices.Chunk([]byte(text), step) {
				f.scan(piece)
			}
			if got := f.doubts(chunked); got != want {
				t.Fatalf("%q in steps of %d: got %v", text, step, got)
			}
		}
	}
}

func TestAHijackedConnectionIsNotWatched(t *testing.T) {
	client, socket := net.Pipe()
	defer client.Close()
	read := make(chan error, 1)
	tunnel := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "!")
			_, err = bufio.NewReader(conn).ReadString('\n')
		}
		read <- err
	})
	c := NewServerConn(socket, nil, stream.Link{Context: t.Context()}, &ServerConfig{
		Config: http1.Config{Handler: &httphandler.Handler{Handler: tunnel}, Takes: func(*stream.Head) bool { return false }},
	})
	go c.Serve()
	_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	_, _ = client.Read(make([]byte, 1))
	_, _ = io.WriteString(client, "Transfer-Encoding: chunked\r\n")
	if err := <-read; err != nil {
		t.Fatal(err)
	}
	if c.socket.framing.sawCoding.Load() {
		t.Error("the tunnel's bytes were scanned")
	}
}

func FuzzFramingWatchMissesNoHead(f *testing.F) {
	f.Add([]byte("a body"), []byte("Content-Length: 1\r\nA: b\r\n c\r\ntransfer-encoding:chunked\r\n\r\n"), uint8(3))
	f.Fuzz(func(t *testing.T, before, fields []byte, step uint8) {
		var watch framingWatch
		for piece := range slices.Chunk(slices.Concat(before, []byte("POST / HTTP/1.1\r\n"), fields), int(step)+1) {
			watch.scan(piece)
		}
		header, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(fields))).ReadMIMEHeader()
		if err != nil || header["Transfer-Encoding"] == nil {
			return
		}
		if !watch.sawCoding.Load() || header["Content-Length"] != nil && !watch.sawBoth.Load() {
			t.Errorf("missed %q", header)
		}
	})
}
