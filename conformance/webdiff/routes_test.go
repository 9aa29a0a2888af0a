package webdiff_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// newRoutes returns the plain HTTP routes of every site.
func newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("/host", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Seen", fmt.Sprintf("%q %q %q", r.Host, r.URL, r.Header["Cookie"]))
	})
	routes.HandleFunc("/trailers", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Has("refuse") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		body, _ := io.ReadAll(r.Body)
		header := w.Header()
		header["Trailer"] = []string{"X-Declared, x-lower", "X-Unset"}
		header["Set-Cookie"] = []string{"a=1", "b=2"}
		if query.Has("fail") {
			w.WriteHeader(http.StatusConflict)
		}
		_, _ = w.Write(body)
		if query.Has("flush") {
			_ = http.NewResponseController(w).Flush()
		}
		header["X-Declared"] = []string{"1", "2"}
		header.Set("X-Lower", fmt.Sprint(r.Trailer))
		header.Set("X-Undeclared", "never sent")
		header[http.TrailerPrefix+"X-Prefixed"] = []string{"3", "4"}
		if query.Has("twice") {
			header.Set(http.TrailerPrefix+"X-Declared", "5")
		}
	})
	return routes
}

type page struct {
	Status  int
	Body    string
	Cookies []string
	Trailer http.Header
}

func TestRoutesCarryEveryTrailer(t *testing.T) {
	onEveryWay(t, func(t *testing.T, p pair) {
		for _, query := range []string{"", "flush", "fail", "twice", "fail&flush"} {
			for _, body := range []string{"", "short", strings.Repeat("long ", 4000)} {
				got := compare(t, p, func(s *site) page {
					request := newRequest(t, s, http.MethodPost, "/trailers?"+query, body)
					request.Body = io.NopCloser(strings.NewReader(body)) // Even an empty body has trailers.
					request.ContentLength, request.Trailer = -1, http.Header{"X-Sum": {"1", "2"}}
					response, content := do(t, s, request)
					return page{response.StatusCode, content, response.Header["Set-Cookie"], response.Trailer}
				})
				if len(got.Trailer["X-Prefixed"]) != 2 {
					t.Errorf("query %q with %d bytes got the trailers %v", query, len(body), got.Trailer)
				}
			}
		}
	})
}

func newRequest(t *testing.T, s *site, method, path, body string) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.url()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func do(t *testing.T, s *site, request *http.Request) (*http.Response, string) {
	t.Helper()
	response, err := s.http.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response, string(body)
}
