package conformance_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/browsertest"
	"github.com/godwit/godwit/internal/test/testcert"
)

func TestBrowser(t *testing.T) {
	t.Run("one port with TLS", func(t *testing.T) {
		site := newSite(t)
		origin := "https://" + serveEverything(t, godwit.HTTPHandler(site), godwit.TLSConfig(testcert.New(t).Server()))
		site.visit(t, origin, origin, "HTTP/2.0")
	})
	t.Run("another origin in plaintext", func(t *testing.T) {
		site := newSite(t)
		origin := "http://" + serveEverything(t, godwit.HTTPHandler(site))
		site.visit(t, origin, "http://"+serveEverything(t, godwit.CORS(origin)), "HTTP/1.1")
	})
}

// A site serves testdata/peers/page.html and takes its report.
type site struct {
	http.ServeMux
	report atomic.Pointer[report]
}

type report struct {
	httpVersion string
	body        []byte
}

func newSite(t *testing.T) *site {
	installed(t, "node_modules/@connectrpc/connect-web")
	descriptors, err := proto.Marshal(&descriptorpb.FileDescriptorSet{
		File: []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(hello.ProtoReflect().Descriptor().ParentFile())},
	})
	if err != nil {
		t.Fatal(err)
	}
	s, reported := new(site), make(chan struct{})
	s.Handle("GET /", http.FileServerFS(os.DirFS("testdata/peers")))
	s.Handle("GET /modules/", http.StripPrefix("/modules", http.FileServerFS(os.DirFS(installed(t, "node_modules")))))
	s.HandleFunc("GET /descriptors", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(descriptors) })
	s.HandleFunc("GET /hold", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-reported:
		case <-r.Context().Done():
		}
	})
	s.HandleFunc("POST /report", func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails to parse
		if s.report.CompareAndSwap(nil, &report{r.Proto, body}) {
			close(reported)
		}
	})
	return s
}

func (s *site) visit(t *testing.T, origin, api, httpVersion string) {
	page := browsertest.DOM(t, origin+"/page.html?api="+api, "--ignore-certificate-errors")
	report := s.report.Load()
	if report == nil {
		t.Fatalf("the page did not report:\n%s", page)
	}
	var got map[string][]string
	if err := json.Unmarshal(report.body, &got); err != nil || report.httpVersion != httpVersion {
		t.Fatalf("over %s (want %s) the page reported: %s", report.httpVersion, httpVersion, report.body)
	}
	each := []string{
		"header AP8", "trailer AP8", "unary héllo", "get a&b=c",
		"stream 100000", "stream 100000", "stream 100000", "error NotFound " + failureText,
	}
	want := map[string][]string{"gRPC-Web": each, "Connect with JSON": each, "Connect with protobuf": each}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("- want, + got:\n%s", diff)
	}
}
