package stream

import "strings"

// HasUserinfo reports whether an authority starts with a user's name, which HTTP
// forbids (RFC 9113, section 8.3.1).
func HasUserinfo(authority string) bool { return strings.Contains(authority, "@") }

// Host returns a request's authority, or failing that its Host field.
func (h *Head) Host() string {
	if h.Authority != "" {
		return h.Authority
	}
	return h.Get("host")
}
