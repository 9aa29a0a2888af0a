package nethttp

import (
	"net/http"
	"slices"
	"testing"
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
