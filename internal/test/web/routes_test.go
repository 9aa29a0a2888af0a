package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

// A routeCase is a handler and a request to it. Godwit's answer must equal
// net/http's, and hold want so that two equal failures do not pass.
type routeCase struct {
	name    string
	handler http.HandlerFunc
	request func(*http.Request) // changes a plain GET
	// converse, if set, runs once the head has arrived, with the open request body.
	converse func(upload *io.PipeWriter, response *http.Response)
	want     string
	only     int // the one HTTP version that it applies to, or 0
}

func routePost(body []byte, header ...string) func(*http.Request) {
	return func(r *http.Request) {
		r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(bytes.NewReader(body)), int64(len(body))
		for i := 0; i < len(header); i += 2 {
			r.Header.Add(header[i], header[i+1])
		}
	}
}

func routeDescribe(w http.ResponseWriter, r *http.Request) {
	declared := fmt.Sprint(r.Trailer)
	sum := sha256.New()
	n, err := io.Copy(sum, r.Body)
	_, local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	_, server := r.Context().Value(http.ServerContextKey).(*http.Server)
	_, deadline := r.Context().Deadline()
	remote, _, _ := net.SplitHostPort(r.RemoteAddr)
	_, _ = fmt.Fprintln(w, r.Method, r.Proto, r.Host, r.RequestURI, r.URL, r.URL.Path, r.Header, r.Cookies(), remote, local, server, deadline)
	_, _ = fmt.Fprintf(w, "length %d, read %d %x %v, trailers %s then %v\n", r.ContentLength, n, sum.Sum(nil), err, declared, r.Trailer)
	if r.TLS != nil {
		_, _ = fmt.Fprintln(w, "tls", r.TLS.Version, r.TLS.HandshakeComplete, len(r.TLS.PeerCertificates))
	}
}

func routeCases() []routeCase {
	large := bytes.Repeat([]byte("0123456789abcdef"), 3<<16)
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	file, _ := parts.CreateFormFile("file", "a.bin")
	_, _ = file.Write(large[:1<<20])
	_ = parts.Close()
	write := func(status int, body string, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for i := 0; i < len(header); i += 2 {
				w.Header().Add(header[i], header[i+1])
			}
			w.WriteHeader(status)
			w.Header().Set("X-Too-Late", "1")
			_, _ = io.WriteString(w, body)
		}
	}
	head := func(r *http.Request) { r.Method = http.MethodHead }
	return []routeCase{
		{name: "request", handler: routeDescribe, want: "/a%2Fb?q=1", request: func(r *http.Request) {
			r.URL.Path, r.URL.RawPath, r.URL.RawQuery = "/a/b", "/a%2Fb", "q=1"
			r.Header["X-Many"] = []string{"1", "2"}
			r.Header.Set("Cookie", "a=1; b=2")
		}},
		{name: "upload", handler: routeDescribe, request: routePost(large), want: "read 3145728"},
		{name: "request trailers", handler: routeDescribe, want: "then map[X-Sum:[7]]", request: func(r *http.Request) {
			routePost([]byte("abc"))(r)
			r.ContentLength, r.Trailer = -1, http.Header{"X-Sum": {"7"}}
		}},
		{name: "multipart", request: routePost(form.Bytes(), "Content-Type", parts.FormDataContentType()), want: "a.bin 1048576",
			handler: func(w http.ResponseWriter, r *http.Request) {
				if r.ParseMultipartForm(1024) == nil {
					_, _ = fmt.Fprint(w, r.MultipartForm.File["file"][0].Filename, " ", r.MultipartForm.File["file"][0].Size)
				}
			}},
		{name: "continue", handler: routeDescribe, request: routePost([]byte("abc"), "Expect", "100-continue"), want: "interim 100"},
		{name: "continue refused", handler: write(403, "no"), request: routePost([]byte("abc"), "Expect", "100-continue"), want: "status 403"},
		{name: "early hints", want: "interim 103 map[Link:[</a>]]", handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</a>")
			w.WriteHeader(http.StatusEarlyHints)
			_, _ = io.WriteString(w, "page")
		}},
		{name: "silent", handler: func(http.ResponseWriter, *http.Request) {}, want: "status 200"},
		{name: "sniffed", handler: write(200, "<html>"), want: "text/html"},
		{name: "encoded", handler: write(200, "<html>", "Content-Encoding", "br"), want: "br"},
		{name: "suppressed", want: "date false", handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			_, _ = io.WriteString(w, "<html>")
		}},
		{name: "odd fields", handler: write(200, "x", "Set-Cookie", "a=1", "Set-Cookie", "b=2", "Bad Name", "1", "X-Bad", "a\r\nb"), want: "a=1 b=2"},
		{name: "no content", handler: write(204, "dropped"), want: "status 204"},
		{name: "not modified", handler: write(304, "dropped", "Etag", `"1"`), want: "status 304"},
		{name: "head", handler: write(200, "body"), request: head, want: "length 4"},
		{name: "head of a large body", handler: write(200, string(large)), request: head, want: "length -1"},
		{name: "download", handler: write(200, string(large)), want: "3145728 bytes"},
		{name: "too long", want: `"abc"`, handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "3")
			_, _ = io.WriteString(w, "abc")
			w.(http.Flusher).Flush() // over HTTP/2, net/http checks the length only from here on
			_, _ = io.WriteString(w, "def")
		}},
		{name: "range", want: "bytes 2-4/", request: func(r *http.Request) { r.Header.Set("Range", "bytes=2-4") },
			handler: func(w http.ResponseWriter, r *http.Request) {
				http.ServeContent(w, r, "a.txt", time.Unix(1e9, 0), bytes.NewReader(large))
			}},
		{name: "response trailers", want: "X-Declared:[1] X-Late:[2]", handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "X-Declared")
			_, _ = io.WriteString(w, "body")
			w.Header().Set("X-Declared", "1")
			w.Header().Set(http.TrailerPrefix+"X-Late", "2")
		}},
		{name: "flush and full duplex", want: `"ping"`,
			handler: func(w http.ResponseWriter, r *http.Request) {
				if http.NewResponseController(w).EnableFullDuplex() == nil {
					w.(http.Flusher).Flush()
					_, _ = io.Copy(w, r.Body)
				}
			},
			converse: func(upload *io.PipeWriter, _ *http.Response) {
				_, _ = io.WriteString(upload, "ping")
				_ = upload.Close()
			}},
		{name: "read deadline", want: "timed out true", converse: func(*io.PipeWriter, *http.Response) {},
			handler: func(w http.ResponseWriter, r *http.Request) {
				control := http.NewResponseController(w)
				_ = errors.Join(control.EnableFullDuplex(), control.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
				_, err := io.ReadAll(r.Body)
				_, _ = fmt.Fprint(w, "timed out ", errors.Is(err, os.ErrDeadlineExceeded))
			}},
		{name: "write deadline", want: "failed true", handler: func(w http.ResponseWriter, _ *http.Request) {
			control := http.NewResponseController(w)
			_ = errors.Join(control.SetWriteDeadline(time.Unix(1, 0)), control.Flush())
		}},
		{name: "deadline lifted", want: "in time", handler: func(w http.ResponseWriter, _ *http.Request) {
			control := http.NewResponseController(w)
			if errors.Join(control.SetWriteDeadline(time.Now().Add(time.Hour)), control.SetWriteDeadline(time.Time{})) == nil {
				_, _ = io.WriteString(w, "in time")
			}
		}},
		{name: "no hijack", only: 2, want: "true", handler: func(w http.ResponseWriter, _ *http.Request) {
			_, _, err := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprint(w, errors.Is(err, http.ErrNotSupported))
		}},
		{name: "panic", want: "no response", handler: func(http.ResponseWriter, *http.Request) { panic("handler") }},
		{name: "abort", want: "failed true", converse: func(upload *io.PipeWriter, _ *http.Response) { _ = upload.Close() },
			handler: func(w http.ResponseWriter, r *http.Request) {
				control := http.NewResponseController(w)
				_ = errors.Join(control.EnableFullDuplex(), control.Flush())
				_, _ = io.Copy(io.Discard, r.Body)
				panic(http.ErrAbortHandler)
			}},
	}
}

// observe makes the request and returns all that a client can see of the answer.
func (c routeCase) observe(t *testing.T, client *http.Client, base string) string {
	var seen strings.Builder
	ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		_, err := fmt.Fprintln(&seen, "interim", status, header)
		return err
	}})
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, base, nil)
	r.Host = "routes.test"
	r.Header.Set("X-Case", c.name)
	if c.request != nil {
		c.request(r)
	}
	body, upload := io.Pipe()
	defer upload.Close()
	if c.converse != nil {
		r.Method, r.Body = http.MethodPost, body
	}
	response, err := client.Do(r)
	if err != nil {
		return fmt.Sprint("no response, failed ", ctx.Err() == nil)
	}
	defer response.Body.Close()
	if c.converse != nil {
		c.converse(upload, response)
	}
	data, err := io.ReadAll(response.Body)
	date := response.Header.Get("Date") != ""
	response.Header.Del("Date")
	_, _ = fmt.Fprintf(&seen, "status %d, length %d, date %v, %v, trailers %v, failed %v, %d bytes %x %.600q",
		response.StatusCode, response.ContentLength, date, response.Header, response.Trailer, err != nil, len(data), sha256.Sum256(data), data)
	return seen.String()
}

func TestHTTPHandlerBehavesAsUnderNetHTTP(t *testing.T) {
	cases := routeCases()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, c := range cases {
			if c.name == r.Header.Get("X-Case") {
				c.handler(w, r)
			}
		}
	})
	id := testcert.New(t)
	for _, scheme := range []string{"http", "https"} {
		reference := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
		opts := []godwit.ServerOption{godwit.HTTPHandler(handler), godwit.Logger(slog.New(slog.DiscardHandler)), fixture.WebProtocols}
		if scheme == "https" {
			reference.TLSConfig, opts = id.Server(), append(opts, godwit.TLSConfig(id.Server()))
		}
		theirs, ours := scheme+"://"+fixture.ServeNetHTTP(t, reference), scheme+"://"+fixture.Serve(t, godwit.NewServer(opts...))
		for _, major := range []int{1, 2} {
			for _, c := range cases {
				if c.only != 0 && c.only != major {
					continue
				}
				t.Run(fmt.Sprintf("%s/%d/%s", scheme, major, c.name), func(t *testing.T) {
					client := fixture.HTTPClient(t, major, id.Client())
					want, got := c.observe(t, client, theirs), c.observe(t, client, ours)
					if got != want || !strings.Contains(got, c.want) {
						t.Errorf("want both to have %q:\n  Godwit: %s\nnet/http: %s", c.want, got, want)
					}
				})
			}
		}
	}
}

func TestHTTPHandlerSeesALimitedNumberOfDeclaredTrailers(t *testing.T) {
	address := fixture.Serve(t, godwit.NewServer(godwit.HTTPHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, len(r.Trailer))
	}))))
	var names strings.Builder
	for i := range 2000 {
		_, _ = fmt.Fprintf(&names, "t%d,", i)
	}
	if _, body := fixture.Do(t, fixture.HTTPClient(t, 2, nil), http.MethodPost, "http://"+address, "", "Trailer", names.String()); body != "1024" {
		t.Errorf("the handler saw %s", body)
	}
}

func TestHTTPHandlerSeesItsClientLeave(t *testing.T) {
	left := make(chan struct{})
	address := fixture.Serve(t, godwit.NewServer(godwit.HTTPHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		left <- struct{}{}
	}))))
	for _, major := range []int{1, 2} {
		response, err := fixture.HTTPClient(t, major, nil).Get("http://" + address)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		fixture.Await(t, left, "the handler's context to end")
	}
}

func TestHTTPHandlerServesWebSockets(t *testing.T) {
	echo := websocket.Handler(func(socket *websocket.Conn) { _, _ = io.Copy(socket, socket) })
	id := testcert.New(t)
	for name, url := range map[string]string{
		"net/http":        "ws://" + fixture.ServeNetHTTP(t, &http.Server{Handler: echo}),
		"Godwit":          "ws://" + fixture.Serve(t, godwit.NewServer(godwit.HTTPHandler(echo), fixture.WebProtocols)),
		"Godwit with TLS": "wss://" + fixture.Serve(t, godwit.NewServer(godwit.HTTPHandler(echo), godwit.TLSConfig(id.Server()))),
	} {
		config, _ := websocket.NewConfig(url, "http://localhost")
		config.TlsConfig = id.Client()
		socket, err := config.DialContext(t.Context())
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, sent := range []string{"one", "two"} {
			var got string
			if err := errors.Join(websocket.Message.Send(socket, sent), websocket.Message.Receive(socket, &got)); err != nil || got != sent {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, sent)
			}
		}
		_ = socket.Close()
	}
}
