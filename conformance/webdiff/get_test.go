package webdiff_test

import (
	"net/http"
	"net/http/httptrace"
	"testing"
)

type cached struct {
	Status             int
	Body               string
	ETag, CacheControl string
	Vary               []string
}

func TestConditionalGetLeavesTheConnectionUsable(t *testing.T) {
	onEveryWay(t, func(t *testing.T, p pair) {
		got := compare(t, p, func(s *site) []cached {
			var answers []cached
			for i, known := range []string{etag, `"v0"`, etag, etag} {
				request := newRequest(t, s, http.MethodGet, getSpec.Procedure+"?connect=v1&encoding=json&message=%7B%7D", "")
				request.Header.Set("If-None-Match", known)
				trace := &httptrace.ClientTrace{GotConn: func(conn httptrace.GotConnInfo) {
					if i > 0 && !conn.Reused {
						t.Errorf("request %d needed a new connection", i)
					}
				}}
				response, body := do(t, s, request.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
				header := response.Header
				answers = append(answers, cached{response.StatusCode, body, header.Get("Etag"), header.Get("Cache-Control"), header["Vary"]})
			}
			return answers
		})
		wantSame(t, cached{http.StatusNotModified, "", etag, "max-age=60", []string{"Cookie", "Accept-Encoding"}}, got[0])
	})
}
