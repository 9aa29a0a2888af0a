package web

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

func gzipText(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// spaceless removes the spaces that protojson scatters at random.
func spaceless(text string) string { return strings.ReplaceAll(text, " ", "") }

func TestRequestsGetTheirProtocolsOwnAnswers(t *testing.T) {
	const (
		unary, twirp = fixture.EchoPath + "Unary", "/twirp" + fixture.EchoPath + "Unary"
		json, web    = "application/json", "application/grpc-web"
		hi, framedHi = "\x12\x02hi", "\x00\x00\x00\x00\x04\x12\x02hi"
		webOK        = "\x80\x00\x00\x00\x10grpc-status: 0\r\n"
	)
	text := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	bomb := gzipText(`{"text":"` + strings.Repeat("a", 5<<20) + `"}`)
	deep := `{"msg":` + strings.Repeat(`{"msgField":`, 5000)
	gzipped := []string{"Content-Encoding", "gzip"}
	cases := []struct {
		name, method, path, contentType, body string
		header                                []string
		status                                int
		want                                  string // in the header or the body
	}{
		{"Connect JSON", "POST", unary, "Application/JSON; charset=utf-8", `{"text":"hi","newer":1}`, nil, 200, `Content-Type:[application/json]`},
		{"Connect protobuf", "POST", unary, "application/proto", hi, nil, 200, hi},
		{"Connect gzip", "POST", unary, json, gzipText(`{"text":"hi"}`), gzipped, 200, `{"text":"hi"}`},
		{"Connect GET", "GET", fixture.EchoPath + "Get?encoding=json&message=" + url.QueryEscape(`{"text":"hi"}`), "", "", nil, 200, `{"text":"hi"}`},
		{"Connect GET in base64", "GET", fixture.EchoPath + "Get?base64=1&encoding=proto&message=" + text(hi), "", "", nil, 200, hi},
		{"Connect GET among other parameters", "GET", fixture.EchoPath + "Get?a=1;b&message=%7B%22text%22:%22h;i%22%7D&off=5%&encoding=json", "", "", nil, 200, `{"text":"h;i"}`},
		{"Connect GET with a bad escape", "GET", fixture.EchoPath + "Get?encoding=json&message=%7", "", "", nil, 400, "malformed query"},
		{"Connect GET without a message", "GET", fixture.EchoPath + "Get?encoding=json", "", "", nil, 400, "message is missing"},
		{"Connect GET with side effects", "GET", unary + "?encoding=json&message=%7B%7D", "", "", nil, 405, "NO_SIDE_EFFECTS"},
		{"Connect stream", "POST", fixture.EchoPath + "ServerStream", "application/connect+proto", framedHi, nil, 200, framedHi + "\x02\x00\x00\x00\x02{}"},
		{"Connect stream as unary", "POST", fixture.EchoPath + "ServerStream", json, "{}", nil, 415, "takes application/connect+json"},
		{"Connect unary as a stream", "POST", unary, "application/connect+json", "{}", nil, 415, "takes application/json"},
		{"Connect form", "POST", unary, "application/x-www-form-urlencoded", "{}", nil, 415, "x-www-form-urlencoded"},
		{"Connect method", "PUT", unary, json, "{}", nil, 405, "Allow:[POST]"},
		{"Connect encoding", "POST", unary, json, "{}", []string{"Content-Encoding", "lzma"}, 501, `unknown compression \"lzma\": send one of gzip,`},
		{"Connect empty gzip", "POST", unary, "application/proto", "", gzipped, 200, "Content-Length:[0]"},
		{"Connect no time", "POST", unary, json, "{}", []string{"Connect-Timeout-Ms", "0"}, 504, "deadline_exceeded"},
		{"Connect bad gzip", "POST", unary, json, "{}", gzipped, 400, "decompress"},
		{"Connect version", "POST", unary, json, "{}", []string{"Connect-Protocol-Version", "2"}, 400, "must be 1"},
		{"Connect timeout", "POST", unary, json, "{}", []string{"Connect-Timeout-Ms", "1s"}, 400, "connect-timeout-ms"},
		{"Connect bad JSON", "POST", unary, json, `{"count":{}}`, nil, 400, `field \"count\"`},
		{"Connect deep JSON", "POST", "/flex.FlexService/NormalRPC", json, deep, nil, 400, "recursion depth"},
		{"Connect bomb", "POST", unary, json, bomb, gzipped, 429, "resource_exhausted"},
		{"Connect unknown method", "POST", fixture.EchoPath + "Nope", json, "{}", []string{"Connect-Protocol-Version", "1"}, 404, "unimplemented"},

		{"Twirp JSON", "POST", twirp, json + ";charset=UTF-8", `{"text":"hi"}`, nil, 200, `{"payload":"","text":"hi","count":0}`},
		{"Twirp names", "POST", "/twirp/flex.FlexService/NormalRPC", json, `{"msg":{"boolField":true}}`, nil, 200, `"bool_field":true`},
		{"Twirp protobuf", "POST", twirp, "application/protobuf", hi, nil, 200, "Content-Type:[application/protobuf]"},
		{"Twirp method", "GET", twirp, json, "", nil, 404, `"bad_route","msg":"unsupported HTTP method`},
		{"Twirp type", "POST", twirp, "text/plain", "", nil, 404, `"bad_route","msg":"unsupported content type`},
		{"Twirp unknown method", "POST", twirp + "X", json, "{}", nil, 404, `"bad_route","msg":"no method`},
		{"Twirp stream", "POST", "/twirp" + fixture.EchoPath + "Bidi", json, "{}", nil, 404, "streaming method"},
		{"Twirp bad JSON", "POST", twirp, json, `{"count":-1}`, nil, 400, `"code":"malformed"`},
		{"Twirp bad protobuf", "POST", twirp, "application/protobuf", "\xff", nil, 400, `"code":"malformed"`},
		{"Twirp bomb", "POST", twirp, json, bomb, gzipped, 429, "resource_exhausted"},

		{"gRPC-Web", "POST", unary, web, framedHi, nil, 200, framedHi + webOK},
		{"gRPC-Web text", "POST", unary, web + "-text", text(framedHi[:4]) + text(framedHi[4:]), nil, 200, text(framedHi + webOK)},
		{"gRPC-Web asks for text", "POST", unary, web, framedHi, []string{"Accept", web + "-text"}, 200, text(framedHi + webOK)},
		{"gRPC-Web lists text", "POST", unary, web, framedHi, []string{"Accept", "text/plain, " + web + "-text, */*"}, 200, text(framedHi + webOK)},
		{"gRPC-Web prefers binary", "POST", unary, web, framedHi, []string{"Accept", web + ", " + web + "-text"}, 200, framedHi + webOK},
		{"gRPC-Web bad text", "POST", unary, web + "-text", "****", nil, 200, "not base64"},
		{"gRPC-Web codec", "POST", unary, web + "+thrift", framedHi, nil, 415, `unsupported content type "application/grpc-web+thrift"`},
		{"gRPC-Web method", "PUT", unary, web, framedHi, nil, 405, "should be POST"},
		{"gRPC-Web encoding", "POST", unary, web, framedHi, []string{"Grpc-Encoding", "lzma"}, 200, "Grpc-Status:[12]"},
		{"gRPC-Web body encoding", "POST", unary, web, gzipText(framedHi), gzipped, 200, "is not supported"},
		{"gRPC-Web unknown method", "POST", unary + "X", web, framedHi, nil, 200, "Grpc-Status:[12]"},
		{"gRPC-Web too large", "POST", unary, web, "\x00\x7f\x00\x00\x00", nil, 200, "Grpc-Status:[8]"},

		{"no route", "GET", "/favicon.ico", "", "", nil, 404, ""},
	}
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols)
	for _, major := range []int{1, 2} {
		client := fixture.HTTPClient(t, major, nil)
		for _, c := range cases {
			t.Run(fmt.Sprintf("%d/%s", major, c.name), func(t *testing.T) {
				response, body := fixture.Do(t, client, c.method, base+c.path, c.body, append(c.header, "Content-Type", c.contentType)...)
				got := fmt.Sprint(response.Header, body)
				if response.StatusCode != c.status || !strings.Contains(spaceless(got), spaceless(c.want)) {
					t.Errorf("got %d %.600q, want %d with %q", response.StatusCode, got, c.status, c.want)
				}
			})
		}
	}
}

func TestRepliesUseOnlyACodingThatTheClientTakes(t *testing.T) {
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols)
	client := fixture.HTTPClient(t, 1, nil)
	for want, requests := range map[string][][]string{
		"gzip": {{"br, gzip"}, {"GZIP"}, {"gzip", "br"}},
		"":     {{"br"}, {"identity"}, {"gzip;q=0"}, {"gzip; Q=0.0"}},
	} {
		for _, fields := range requests {
			header := []string{"Content-Type", "application/json", "Content-Encoding", "gzip"}
			for _, value := range fields {
				header = append(header, "Accept-Encoding", value)
			}
			for _, prefix := range []string{"", "/twirp"} {
				r, _ := fixture.Do(t, client, "POST", base+prefix+fixture.EchoPath+"Unary", gzipText(`{"text":"hi"}`), header...)
				if got := r.Header.Get("Content-Encoding"); r.StatusCode != http.StatusOK || got != want {
					t.Errorf("%q under %q: got %s with coding %q, want %q", fields, prefix, r.Status, got, want)
				}
			}
		}
	}
}

// A sender may pad wherever it flushes, so pieces need not line up with messages
// or with the steps in which they are decoded.
func TestLargeGRPCWebTextRequestArrivesIntact(t *testing.T) {
	payload := make([]byte, 300_000)
	for i := range payload {
		payload[i] = byte(i % 251)
	}
	message, err := proto.Marshal(&echopb.Message{Payload: payload})
	if err != nil {
		t.Fatal(err)
	}
	framed := h2test.Envelope(0, message)
	want := base64.StdEncoding.EncodeToString(slices.Concat(framed, h2test.Envelope(0x80, []byte("grpc-status: 0\r\n"))))
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols)
	for _, piece := range []int{len(framed), 24<<10 + 1, 1001, 1} {
		var text []byte
		for part := range slices.Chunk(framed, piece) {
			text = base64.StdEncoding.AppendEncode(text, part)
		}
		for _, major := range []int{1, 2} {
			r, got := fixture.Do(t, fixture.HTTPClient(t, major, nil), "POST", base+fixture.EchoPath+"Unary", string(text), "Content-Type", "application/grpc-web-text")
			if got != want {
				t.Errorf("pieces of %d over HTTP/%d: got %d bytes with %v, want %d", piece, major, len(got), r.Header, len(want))
			}
		}
	}
}

func TestProtocolsAreOffUntilNamed(t *testing.T) {
	calls := map[godwit.Protocol][3]string{
		godwit.GRPCWeb: {fixture.EchoPath + "Unary", "application/grpc-web", "\x00\x00\x00\x00\x00"},
		godwit.Connect: {fixture.EchoPath + "Unary", "application/json", "{}"},
		godwit.Twirp:   {"/twirp" + fixture.EchoPath + "Unary", "application/json", "{}"},
	}
	client := fixture.HTTPClient(t, 2, nil)
	for _, on := range []godwit.Protocol{godwit.GRPC, godwit.GRPCWeb, godwit.Connect, godwit.Twirp} {
		base := "http://" + fixture.ServeDemo(t, godwit.Protocols(on))
		for asked, call := range calls {
			response, _ := fixture.Do(t, client, "POST", base+call[0], call[2], "Content-Type", call[1])
			if (response.StatusCode == http.StatusOK) != (asked == on) {
				t.Errorf("with %v on, %v got %s", on, asked, response.Status)
			}
		}
	}
}

func TestTwirpPrefix(t *testing.T) {
	client := fixture.HTTPClient(t, 1, nil)
	for prefix, path := range map[string]string{"/api/v1/": "/api/v1", "rpc": "/rpc", "": ""} {
		base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols, godwit.TwirpPrefix(prefix))
		_, body := fixture.Do(t, client, "POST", base+path+fixture.EchoPath+"Unary", "{}", "Content-Type", "application/json", "Twirp-Version", "v8")
		if !strings.Contains(body, `"payload"`) {
			t.Errorf("prefix %q: Twirp got %q", prefix, body)
		}
		if _, body = fixture.Do(t, client, "POST", base+fixture.EchoPath+"Unary", "{}", "Content-Type", "application/json"); body != "{}" {
			t.Errorf("prefix %q: Connect got %q", prefix, body)
		}
	}
}

func TestCORSAllowsOnlyListedOrigins(t *testing.T) {
	const friend, stranger = "https://app.example", "https://app.example.evil"
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols, godwit.CORS(friend), godwit.HTTPHandler(http.NotFoundHandler()))
	client := fixture.HTTPClient(t, 2, nil)
	preflight := func(origin, path string) *http.Response {
		response, _ := fixture.Do(t, client, "OPTIONS", base+path, "", "Origin", origin,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "content-type,x-grpc-web")
		return response
	}
	for _, path := range []string{fixture.EchoPath + "Unary", "/twirp" + fixture.EchoPath + "Unary"} {
		if h := preflight(friend, path).Header; h.Get("Access-Control-Allow-Origin") != friend || h.Get("Access-Control-Allow-Headers") != "content-type,x-grpc-web" ||
			h.Get("Vary") != "Origin, Access-Control-Request-Method, Access-Control-Request-Headers" {
			t.Errorf("%s: a listed origin got %v", path, h)
		}
		if r := preflight(stranger, path); r.StatusCode != http.StatusForbidden || r.Header.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s: another origin got %s, %v", path, r.Status, r.Header)
		}
	}
	if r := preflight(friend, "/page"); r.StatusCode != http.StatusNotFound {
		t.Errorf("a preflight for the handler's route got %s", r.Status)
	}
	r, _ := fixture.Do(t, client, "POST", base+fixture.EchoPath+"Unary", "", "Origin", friend, "Content-Type", "application/grpc-web")
	if r.Header.Get("Access-Control-Allow-Origin") != friend || !strings.Contains(r.Header.Get("Access-Control-Expose-Headers"), "grpc-message, grpc-status") {
		t.Errorf("a page could not read the status in %v", r.Header)
	}
	r, _ = fixture.Do(t, client, "GET", base+fixture.EchoPath+"Get?encoding=json&message=%7B%7D", "", "Origin", stranger)
	if r.Header.Get("Access-Control-Allow-Origin") != "" || r.Header.Get("Vary") != "Origin" {
		t.Errorf("another origin's GET got %v", r.Header)
	}
}

func TestCORSCoversTheUnknownServiceHandler(t *testing.T) {
	const origin = "https://app.example"
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols, godwit.CORS(origin), godwit.HTTPHandler(http.NotFoundHandler()),
		godwit.UnknownServiceHandler(func(any, grpc.ServerStream) error { return nil }))
	for asked, want := range map[string]int{"content-type,x-grpc-web": 204, "connect-protocol-version,content-type": 204, "content-type": 404} {
		response, _ := fixture.Do(t, fixture.HTTPClient(t, 2, nil), "OPTIONS", base+"/other.Service/Method", "",
			"Origin", origin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", asked)
		if response.StatusCode != want {
			t.Errorf("asking for %s: got %s, want %d", asked, response.Status, want)
		}
	}
}

func TestHTTPOptionsThatCannotWorkPanic(t *testing.T) {
	for want, build := range map[string]func(){
		`"*"`:         func() { godwit.CORS("*") },
		"CORS needs":  func() { godwit.NewServer(godwit.CORS("https://app.example")) },
		"TwirpPrefix": func() { godwit.NewServer(godwit.Protocols(godwit.Connect), godwit.TwirpPrefix("/rpc")) },
		"is nil":      func() { godwit.HTTPHandler(nil) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s", got)
				}
			}()
			build()
		})
	}
}

func TestUnknownGRPCMethodsAreUnimplementedBehindACatchAllHandler(t *testing.T) {
	base := "http://" + fixture.ServeDemo(t, fixture.WebProtocols, godwit.HTTPHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html>the application's page")
	})))
	for _, contentType := range []string{"application/grpc", "application/grpc-web"} {
		r, body := fixture.Do(t, fixture.HTTPClient(t, 2, nil), "POST", base+"/other.Service/Method", "", "Content-Type", contentType)
		if r.Header.Get("Grpc-Status") != "12" || body != "" {
			t.Errorf("%s: got %v, %q", contentType, r.Header, body)
		}
	}
}

// raw sends the start of an HTTP/1.1 conversation.
func raw(t *testing.T, address, text string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	conn.SetDeadline(time.Now().Add(fixture.Patience))
	_, _ = io.WriteString(conn, text)
	return conn, bufio.NewReader(conn)
}

func readRaw(t *testing.T, r *bufio.Reader) (*http.Response, string) {
	t.Helper()
	response, err := http.ReadResponse(r, nil)
	if err != nil {
		t.Fatal(err)
	}
	body, _ := io.ReadAll(response.Body)
	return response, spaceless(string(body))
}

const rawUnary = "POST " + fixture.EchoPath + "Unary HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\nContent-Length: 13\r\n"

func TestUpgradeToH2CIsAnsweredOverHTTP1(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols),
		rawUnary+"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n"+`{"text":"hi"}`)
	if response, body := readRaw(t, r); response.StatusCode != http.StatusOK || body != `{"text":"hi"}` {
		t.Errorf("got %s, %q", response.Status, body)
	}
}

func TestSlowHTTP1HeadersTimeOut(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols, godwit.ConnectionTimeout(200*time.Millisecond)), rawUnary)
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the server did not close the connection: %v", err)
	}
}

func TestDeadlineEndsASlowHTTP1Body(t *testing.T) {
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols), rawUnary+"Connect-Timeout-Ms: 50\r\n\r\n{")
	// The rest of the body must not be taken for another request.
	if response, body := readRaw(t, r); response.StatusCode != http.StatusGatewayTimeout || !response.Close {
		t.Errorf("got %s, %q, close %v", response.Status, body, response.Close)
	}
}

func TestHTTP1ConnectionSurvivesARefusal(t *testing.T) {
	const rest = "\r\n" + `{"text":"hi"}`
	_, r := raw(t, fixture.ServeDemo(t, fixture.WebProtocols), rawUnary+"Content-Encoding: lzma\r\n"+rest+rawUnary+rest)
	for _, want := range []int{http.StatusNotImplemented, http.StatusOK} {
		if response, body := readRaw(t, r); response.StatusCode != want {
			t.Errorf("got %s, %q; want %d", response.Status, body, want)
		}
	}
}
