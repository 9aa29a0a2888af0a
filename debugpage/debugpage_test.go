package debugpage_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/debugpage"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/browsertest"
	"github.com/godwit/godwit/internal/test/h2test"
)

func serve(t *testing.T) (_ *godwit.Server, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := godwit.NewServer()
	demo.Register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

func request(page *debugpage.Page, method string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	page.ServeHTTP(w, httptest.NewRequest(method, "/", nil))
	return w
}

func want(t *testing.T, html string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(html, part) {
			t.Errorf("the page lacks %q:\n%.4000s", part, html)
		}
	}
}

func TestPageShowsServersAndClients(t *testing.T) {
	server, address := serve(t)
	client, err := godwit.NewClient(address, godwit.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for range 3 {
		if _, err := echopb.NewEchoClient(client).Unary(t.Context(), &echopb.Message{}); err != nil {
			t.Fatal(err)
		}
	}
	peer := h2test.Dial(t, address)
	peer.Open(1, echopb.Echo_Bidi_FullMethodName)
	peer.Must(peer.Framer.WriteGoAway(0, http2.ErrCodeNo, []byte("<img src=x>")))
	peer.Ping()

	var page debugpage.Page
	removeServer, removeClient := page.AddServer("<b>api</b>", server), page.AddClient("self", client)
	parts := []string{
		"Server: &lt;b&gt;api&lt;/b&gt;", "<dt>Streams ever</dt><dd>4</dd>", "2 of 2", peer.Conn.LocalAddr().String(), "&lt;img src=x&gt;",
		"Client: self", "<dt>Streams ever</dt><dd>3</dd>", "<dd>READY</dd>",
	}
	want(t, request(&page, http.MethodGet).Body.String(), parts...)
	t.Run("in a browser", func(t *testing.T) {
		site := httptest.NewServer(&page)
		defer site.Close()
		want(t, browsertest.DOM(t, site.URL), parts...)
	})

	removeServer()
	removeServer()
	want(t, request(&page, http.MethodGet).Body.String(), "Client: self")
	removeClient()
	want(t, request(&page, http.MethodGet).Body.String(), "No server or client")
	if w := request(&page, http.MethodPost); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST got status %d", w.Code)
	}
}

func TestPageShowsBusyFailingAndLongCalls(t *testing.T) {
	refuse := func(any, grpc.ServerStream) error { return status.Error(codes.NotFound, "no such thing") }
	server := godwit.NewServer(godwit.UnknownServiceHandler(refuse))
	demo.Register(server)
	defer server.Stop()
	var page debugpage.Page
	page.AddServer("api", server)
	want(t, request(&page, http.MethodGet).Body.String(), "No calls in the last", "Drawn at <time")

	client, err := godwit.NewClient("api", godwit.WithInProcess(server))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	open, err := echopb.NewEchoClient(client).Bidi(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := open.Send(&echopb.Message{}); err != nil {
		t.Fatal(err)
	}
	if _, err := open.Recv(); err != nil {
		t.Fatal(err)
	}
	for i := range 3 {
		err := client.Invoke(t.Context(), fmt.Sprint("/made.Up/Name", i), &echopb.Message{}, &echopb.Message{})
		if status.Code(err) != codes.NotFound {
			t.Fatal(err)
		}
	}
	// A call is counted just after its status has been sent.
	html := ""
	for deadline := time.Now().Add(time.Minute); !strings.Contains(html, "3 NotFound") && time.Now().Before(deadline); {
		html = request(&page, http.MethodGet).Body.String()
	}
	want(t, html, `<td>(unregistered methods)<td class="n">0<td class="n">3`, `<td class="n bad">100%<td>3 NotFound`,
		`Running for`+"\n<tr><td>"+echopb.Echo_Bidi_FullMethodName, `<td class="bad">NotFound`)
	if strings.Contains(html, "made.Up") {
		t.Error("a client's made-up names are kept")
	}
}

func TestPageListsTheBusiestConnections(t *testing.T) {
	server, address := serve(t)
	var last *h2test.Peer
	for range 501 {
		last = h2test.Dial(t, address)
	}
	last.Open(1, echopb.Echo_Bidi_FullMethodName)
	last.Ping()
	// A write counts as queued until it returns, which may be after the peer has
	// read it, and a connection with queued bytes is listed first.
	queued := func(conn godwit.ConnSnapshot) bool { return conn.QueuedBytes > 0 }
	deadline := time.Now().Add(time.Minute)
	for slices.ContainsFunc(server.Snapshot().Connections, queued) {
		if time.Now().After(deadline) {
			t.Fatal("an idle connection still has queued bytes")
		}
		time.Sleep(time.Millisecond)
	}
	var page debugpage.Page
	page.AddServer("api", server)
	want(t, request(&page, http.MethodGet).Body.String(), "500 of 501", "GOAWAY received\n<tr><td>h2<td>"+last.Conn.LocalAddr().String())
}

func TestPageHasEveryFieldOfTheSnapshots(t *testing.T) {
	for _, snapshot := range []reflect.Type{
		reflect.TypeFor[godwit.ServerSnapshot](), reflect.TypeFor[godwit.ClientSnapshot](), reflect.TypeFor[godwit.ConnSnapshot](),
	} {
		for field := range snapshot.Fields() {
			want(t, debugpage.Template, "."+field.Name+"}}")
		}
	}
}

func ExamplePage() {
	server := godwit.NewServer()
	defer server.Stop()

	var page debugpage.Page
	page.AddServer("api", server)
	private := http.NewServeMux() // to be served on an address that only operators reach
	private.Handle("/debug/godwit", &page)

	w := httptest.NewRecorder()
	private.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/debug/godwit", nil))
	fmt.Println(w.Code, strings.Contains(w.Body.String(), "Server: api"))
	// Output: 200 true
}
