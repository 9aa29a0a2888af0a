package stream

import "net/http"

// A Parsed is a Server whose request net/http, or a server like it, has read. That
// server has checked the authority, and is the one to answer "Expect: 100-continue".
type Parsed interface {
	// HTTPRequest returns the request, which must not be changed or read from.
	HTTPRequest() *http.Request
}
