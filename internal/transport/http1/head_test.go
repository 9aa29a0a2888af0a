package http1

import (
	"bufio"
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/stream"
)

const start = "POST /a.B/C HTTP/1.1\r\nHost: a\r\n"

var heads = map[string]verdict{
	start + "Content-Length: 3\r\nX-Many: 1\r\nx-many:\t2 \r\nEmpty:\r\n\r\nabc": plain,
	start + "Connection: Keep-Alive\r\n\r\nPOST":                                 plain,
	"GET /a.B/C?message=%7B%7D&x=? HTTP/1.1\r\nHOST: [::1]:80\r\n\r\n":           plain,
	"OPT":        partial,
	start:        partial,
	start + "\r": partial,

	"\x16\x03\x01":                                              other,
	"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n":                        other,
	"POST / HTTP/1.0\r\nHost: a\r\n\r\n":                        other,
	"PATCH /a%2Fb:c HTTP/1.1\r\nHost: a\r\n\r\n":                plain,
	"POST /a%2 HTTP/1.1\r\nHost: a\r\n\r\n":                     other,
	"POST /a%zzb HTTP/1.1\r\nHost: a\r\n\r\n":                   other,
	"POST /a b HTTP/1.1\r\nHost: a\r\n\r\n":                     other,
	"POST http://a/ HTTP/1.1\r\nHost: a\r\n\r\n":                other,
	"POST / HTTP/1.1\r\n\r\n":                                   other,
	"POST / HTTP/1.1\n":                                         other,
	start + "\n":                                                other,
	start + "Host: b\r\n\r\n":                                   other,
	start + "A: 1\r\n Folded\r\n\r\n":                           other,
	start + "A: 1\rContent-Length: 1\r\n\r\n":                   other,
	start + "Content-Length : 1\r\n\r\n":                        other,
	start + "Content-Length: +1\r\n\r\n":                        other,
	start + "Content-Length: 1, 1\r\n\r\n":                      other,
	start + "Content-Length: 9223372036854775808\r\n\r\n":       other,
	start + "Content-Length: 1\r\nContent-Length: 1\r\n\r\n":    other,
	start + "TRANSFER-ENCODING: chunked\r\n\r\n":                other,
	start + "Connection: close\r\n\r\n":                         other,
	start + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n": other,
}

func judge(data []byte) (head stream.Head, size int, length int64, v verdict) {
	if size, v = findHead(data); v == plain {
		var ok bool
		if length, ok = parseHead(string(data[:size]), &head); !ok {
			v = other
		}
	}
	return head, size, length, v
}

func TestOnlyPlainHeadsAreTaken(t *testing.T) {
	for text, want := range heads {
		if _, _, _, got := judge([]byte(text)); got != want {
			t.Errorf("%q: got verdict %d, want %d", text, got, want)
		}
	}
}

// What is taken must be what net/http would read, and what is left to net/http
// must still mean to it what the client sent.
func FuzzHeadAgreesWithNetHTTP(f *testing.F) {
	for text := range heads {
		f.Add([]byte(text))
	}
	read := func(data []byte) (*http.Request, int, error) {
		source := bytes.NewReader(data)
		reader := bufio.NewReader(source)
		r, err := http.ReadRequest(reader)
		return r, len(data) - source.Len() - reader.Buffered(), err
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		left := bytes.Clone(data)
		head, size, length, v := judge(left)
		want, wantSize, err := read(data)
		if v == plain {
			if err != nil {
				t.Fatalf("took what net/http refuses: %v", err)
			}
			header := http.Header{}
			for _, f := range head.Fields {
				header.Add(f.Name, f.Value)
			}
			if size != wantSize || length != want.ContentLength || want.Close || head.Method != want.Method ||
				head.Path != want.URL.RequestURI() || head.Authority != want.Host || !maps.EqualFunc(header, want.Header, slices.Equal) {
				t.Fatalf("got %+v of %d and %d bytes, want %+v of %d", head, size, length, want, wantSize)
			}
			return
		}
		got, gotSize, gotErr := read(left)
		if (err == nil) != (gotErr == nil) || err == nil && (gotSize != wantSize || got.ContentLength != want.ContentLength ||
			got.RequestURI != want.RequestURI || !bytes.Equal(data[wantSize:], left[gotSize:])) || !strings.EqualFold(string(data), string(left)) {
			t.Fatalf("left %q to net/http", left)
		}
	})
}
