package proxy_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/client/channel/proxy"
)

func TestAnswerToConnectIsBounded(t *testing.T) {
	for size, fits := range map[int]bool{64<<10 - 200: true, 64 << 10: false, 16 << 20: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Filler", strings.Repeat("a", size))
		}))
		address := server.Listener.Addr().String()
		tunnel, err := proxy.Dial(t.Context(), &url.URL{Scheme: "http", Host: address}, address, "test")
		if (err == nil) != fits {
			t.Errorf("an answer of %d bytes: %v", size, err)
		}
		if err == nil {
			_ = tunnel.Close()
		}
		server.Close()
	}
}
