// Package cors lets pages from listed origins call a server's methods, by the
// rules of the Fetch standard. It wraps protocols and knows none of them.
package cors

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// maxAge is how many seconds a browser may remember a preflight. Chromium
// allows no more.
const maxAge = "7200"

var varyOrigin = stream.Field{Name: "vary", Value: "Origin"}

// A Policy is a set of allowed origins.
type Policy struct {
	origins map[string]bool
	// AnyOrigin allows every other origin too, without cookies.
	AnyOrigin bool
}

// NewPolicy returns the policy that allows origins, such as "https://app.example".
func NewPolicy(origins []string) (*Policy, error) {
	p := &Policy{origins: make(map[string]bool, len(origins))}
	for _, origin := range origins {
		u, err := url.Parse(strings.ToLower(origin))
		if err != nil || u.Scheme == "" || u.Host == "" || strings.Contains(u.Host, "*") ||
			u.Scheme+"://"+u.Host != strings.TrimSuffix(strings.ToLower(origin), "/") {
			return nil, fmt.Errorf("origin %q is not scheme://host[:port]; list each origin, without wildcards or a path", origin)
		}
		// Browsers leave out a scheme's default port.
		switch u.Scheme {
		case "http":
			u.Host = strings.TrimSuffix(u.Host, ":80")
		case "https":
			u.Host = strings.TrimSuffix(u.Host, ":443")
		}
		p.origins[u.Scheme+"://"+u.Host] = true
	}
	return p, nil
}

// anyOrigin is how a response allows them all. Browsers then refuse it to a request with cookies.
const anyOrigin = "*"

// allowed returns what a response allows for a request's origin: that, anyOrigin or "".
func (p *Policy) allowed(origin string) string {
	switch {
	case p.origins[origin]:
		return origin
	case p.AnyOrigin && origin != "":
		return anyOrigin
	}
	return ""
}

// grant returns the fields that let origin read a response. Cookies are allowed
// only to an origin that was named.
func grant(origin string) []stream.Field {
	if origin == anyOrigin {
		return []stream.Field{{Name: "access-control-allow-origin", Value: origin}}
	}
	return []stream.Field{
		{Name: "access-control-allow-origin", Value: origin},
		{Name: "access-control-allow-credentials", Value: "true"},
	}
}

// Preflight returns the protocol that answers preflight requests for the paths
// that isCall accepts. It must be asked before the others.
func (p *Policy) Preflight(isCall func(*stream.Head, protocol.Methods) bool) protocol.Server {
	return &preflight{p, isCall}
}

type preflight struct {
	policy *Policy
	isCall func(*stream.Head, protocol.Methods) bool
}

func (p *preflight) Claims(head *stream.Head, methods protocol.Methods) bool {
	return head.Method == http.MethodOptions && head.Get("access-control-request-method") != "" && p.isCall(head, methods)
}

func (p *preflight) Accept(s stream.Server, _ protocol.Methods) (protocol.Request, protocol.Exchange) {
	request := s.Request()
	answer := stream.Batch{End: true}
	origin := request.Get("origin")
	if allowed := p.policy.allowed(origin); allowed != "" {
		// REST has further methods, and answers 405 itself for a wrong one.
		methods := "GET, POST"
		if asked := request.Get("access-control-request-method"); asked != http.MethodGet && asked != http.MethodPost {
			methods += ", " + asked
		}
		fields := append(grant(allowed),
			stream.Field{Name: "access-control-allow-methods", Value: methods},
			stream.Field{Name: "access-control-max-age", Value: maxAge},
			stream.Field{Name: "vary", Value: "Origin, Access-Control-Request-Method, Access-Control-Request-Headers"})
		// Any header can be metadata, so a trusted origin may send what it asks to.
		for _, f := range request.Fields {
			if f.Name == "access-control-request-headers" && f.Value != "" {
				fields = append(fields, stream.Field{Name: "access-control-allow-headers", Value: f.Value})
			}
		}
		answer.Head = &stream.Head{Status: http.StatusNoContent, Fields: fields}
	} else {
		answer.Data = buffer.From(fmt.Appendf(nil, "origin %q is not in this server's CORS list\n", origin))
		answer.Head = protocol.NewHead(http.StatusForbidden, "text/plain; charset=utf-8", answer.Data.Len(), varyOrigin)
	}
	_ = s.Send(answer) // a client that left needs no answer
	return protocol.Request{}, nil
}

// Wrap returns inner with the policy's fields on its responses.
func (p *Policy) Wrap(inner protocol.Server) protocol.Server { return &wrapped{inner, p} }

type wrapped struct {
	protocol.Server
	policy *Policy
}

func (w *wrapped) Accept(s stream.Server, methods protocol.Methods) (protocol.Request, protocol.Exchange) {
	request := s.Request()
	if origin := w.policy.allowed(request.Get("origin")); origin != "" {
		s = &markedStream{s, origin}
	} else if request.Method == http.MethodGet {
		s = &markedStream{s, ""} // a cache must not give this answer to an allowed origin
	}
	return w.Server.Accept(s, methods)
}

type markedStream struct {
	stream.Server
	origin string // "" if it is not allowed
}

func (s *markedStream) Send(b stream.Batch) error {
	if b.Head != nil {
		b.Head = &stream.Head{Status: b.Head.Status, Fields: mark(b.Head.Fields, s.origin)}
	}
	return s.Server.Send(b)
}

// mark returns a response's fields with those of CORS. Every field is exposed by
// name, as "*" means nothing to a request with cookies: that covers a status in
// the head, the protocol's own fields and the handler's metadata.
func mark(fields []stream.Field, origin string) []stream.Field {
	if origin == "" {
		return slices.Concat([]stream.Field{varyOrigin}, fields)
	}
	names := make([]string, 0, len(fields))
	for _, f := range fields {
		if f.Name != "content-type" && f.Name != "content-length" {
			names = append(names, f.Name)
		}
	}
	marked := slices.Concat([]stream.Field{varyOrigin}, fields, grant(origin))
	if len(names) > 0 {
		slices.Sort(names)
		marked = append(marked, stream.Field{Name: "access-control-expose-headers", Value: strings.Join(slices.Compact(names), ", ")})
	}
	return marked
}
