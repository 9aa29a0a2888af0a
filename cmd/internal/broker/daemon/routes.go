package daemon

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/godwit/godwit/cmd/internal/broker"
)

// routes is the plain HTTP side of the port. Without admin tokens there is no
// admin route.
func routes(proxy *broker.Proxy, metrics prometheus.Gatherer, admins tokens) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	if admins != nil {
		mux.HandleFunc("POST /admin/goaway", func(w http.ResponseWriter, r *http.Request) {
			if !admins.admits(r.Header.Get("Authorization")) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				http.Error(w, "this route needs an admin token", http.StatusUnauthorized)
				return
			}
			_, _ = fmt.Fprintf(w, "sent GOAWAY on %d calls\n", proxy.GoAway()) // It is sent whether or not the caller hears.
		})
	}
	return mux
}
