package protocol

import (
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/stream"
)

// OfOneRequest reports whether a field says how one request travelled. It would be
// false in a call that the handler makes, and could break that call.
func OfOneRequest(name string) bool {
	switch name {
	case "content-length", "expect", "trailer", "http2-settings", "proxy-authorization", "grpc-accept-encoding":
		return true
	}
	return stream.HopByHop(name) || framesBody(name)
}

// WebMetadata is RequestMetadata for a request of gRPC-Web, Connect or Twirp. A
// handler can give the result to any gRPC client: it has nothing that describes
// this request's own journey, and nothing that ValidateMetadata would refuse.
func WebMetadata(s stream.Server) metadata.MD {
	head := s.Request()
	md := RequestMetadata(head)
	allPrintable := printable(head.Authority)
	for _, f := range head.Fields {
		if OfOneRequest(f.Name) || !validName(f.Name) {
			delete(md, f.Name)
		}
		allPrintable = allPrintable && printable(f.Value)
	}
	if !allPrintable {
		removeUnprintable(md)
	}
	removeConnectionOptions(md, head)
	// HTTP/2 and HTTP/3 may carry each cookie in its own field (RFC 9113, section 8.2.3).
	if crumbs := md["cookie"]; len(crumbs) > 1 && s.Link().HTTPMajor > 1 {
		md["cookie"] = []string{strings.Join(crumbs, "; ")}
	}
	return md
}

func removeUnprintable(md metadata.MD) {
	for name, values := range md {
		if Binary(name) {
			continue
		}
		kept := values[:0]
		for _, value := range values {
			if printable(value) {
				kept = append(kept, value)
			} else if name == "cookie" {
				kept = appendPrintableCookies(kept, value)
			}
		}
		md[name] = kept
		if len(kept) == 0 {
			delete(md, name)
		}
	}
}

// appendPrintableCookies appends a list of cookies without those that metadata cannot
// hold. Any script on a site can set one, and it must not cost the user a session.
func appendPrintableCookies(values []string, list string) []string {
	var cookies []string
	for cookie := range strings.SplitSeq(list, ";") {
		cookie = strings.Trim(cookie, " \t")
		if cookie != "" && printable(cookie) {
			cookies = append(cookies, cookie)
		}
	}
	if cookies == nil {
		return values
	}
	return append(values, strings.Join(cookies, "; "))
}

// removeConnectionOptions removes the fields that Connection names, which were
// meant for this server alone (RFC 9110, section 7.6.1).
func removeConnectionOptions(md metadata.MD, head *stream.Head) {
	for _, f := range head.Fields {
		if f.Name != "connection" {
			continue
		}
		for option := range strings.SplitSeq(f.Value, ",") {
			name := strings.ToLower(strings.Trim(option, " \t"))
			if name != ":authority" {
				delete(md, name)
			}
		}
	}
}
