package connectadapter

import (
	"mime"
	"net/http"
	"net/url"
	"strings"

	"connectrpc.com/connect/v2"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// describe fills in what a handler can learn about its call.
func (c *serverCall) describe() {
	info, w := &c.info, c.witness
	if p, ok := peer.FromContext(c.ctx); ok && p.Addr != nil {
		info.PeerAddr = p.Addr.String()
	}
	header := info.RequestHeader()
	if w == nil {
		c.addIncoming(header)
		info.Protocol, info.Codec = protocolOf(header)
		return
	}
	info.Protocol, info.Codec = protocolNames[w.Protocol()], w.Codec()
	info.RequestEncoding, info.ResponseEncoding = w.RequestCompression(), w.ReplyCompression()
	setServerInfo(info, httpRequest(w.Stream()))

	head := w.Stream().Request()
	header.Set("Host", head.Host())
	if w.HasOwnMetadata(c.ctx) {
		addFields(header, head.Fields, func(name string) bool { return name != "host" })
	} else {
		// An interceptor has chosen what the handler sees. A field that metadata could
		// not hold must not get past it, unless it only says how the request travelled.
		c.addIncoming(header)
		addMissingFields(header, head.Fields, func(name string) bool { return protocol.Reserved(name) || protocol.OfOneRequest(name) })
	}
	if w.Stream().Link().HTTPMajor > 1 {
		normalizeHTTP2(header)
	}
	header.Set("Content-Type", canonicalType(header.Get("Content-Type")))
}

func (c *serverCall) addIncoming(header *connect.Header) {
	md, _ := metadata.FromIncomingContext(c.ctx)
	addMetadata(header, md)
	if authority := md[":authority"]; len(authority) > 0 {
		header.Set("Host", authority[0])
	}
}

// normalizeHTTP2 changes a request's header as net/http's HTTP/2 server does.
func normalizeHTTP2(header *connect.Header) {
	if crumbs := header.Values("Cookie"); len(crumbs) > 1 {
		header.Set("Cookie", strings.Join(crumbs, "; "))
	}
	if httpguts.HeaderValuesContainsToken(header.Values("Expect"), "100-continue") {
		header.Delete("Expect")
	}
	header.Delete("Trailer")
}

// canonicalType spells a content type as connect-go shows it.
func canonicalType(contentType string) string {
	if !strings.Contains(contentType, ";") {
		return strings.ToLower(contentType)
	}
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if err != nil {
		return contentType
	}
	if charset, named := parameters["charset"]; named {
		parameters["charset"] = strings.ToLower(charset)
	}
	return mime.FormatMediaType(mediaType, parameters)
}

// httpRequest returns a request with the fields that a connecthttp.ServerInfo reads.
func httpRequest(s stream.Server) *http.Request {
	if parsed, ok := s.(stream.Parsed); ok {
		return parsed.HTTPRequest()
	}
	head, link := s.Request(), s.Link()
	return &http.Request{Method: head.Method, URL: urlOf(head), Proto: httpVersions[link.HTTPMajor], TLS: link.TLS}
}

func urlOf(head *stream.Head) *url.URL {
	path, query, asks := strings.Cut(head.Path, "?")
	return &url.URL{Path: path, RawQuery: query, ForceQuery: asks && query == ""}
}

// protocolOf names a request's protocol and codec from its header alone, for a
// server that tells no more.
func protocolOf(header *connect.Header) (protocolName, codec string) {
	mediaType := protocol.MediaType(header.Get("Content-Type"))
	family, codec, named := strings.Cut(strings.TrimPrefix(mediaType, "application/"), "+")
	if !named {
		codec = connect.CodecNameProto
	}
	switch {
	case family == "grpc":
		return connect.ProtocolNameGRPC, codec
	case strings.HasPrefix(family, "grpc-web"):
		return connect.ProtocolNameGRPCWeb, codec
	case family == "connect":
		return connect.ProtocolNameConnect, codec
	case family == "protobuf":
		return protocolNames[protocol.Twirp], codec
	case header.Has("Twirp-Version"):
		return protocolNames[protocol.Twirp], family
	}
	return connect.ProtocolNameConnect, family
}
