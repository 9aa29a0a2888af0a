package stream

// HopByHop reports whether a field describes one HTTP/1.1 connection. No proxy
// passes such a field on, and it makes an HTTP/2 message malformed (RFC 9113,
// section 8.2.2).
func HopByHop(name string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade":
		return true
	}
	return false
}
