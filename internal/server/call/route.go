package call

import (
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

// Claims reports whether one of the Protocols would answer a request.
func (s *Server) Claims(head *stream.Head) bool {
	if grpcwire.Claims(head) {
		return false
	}
	for _, p := range s.config.Protocols {
		if p.Claims(head, s.methods) {
			return true
		}
	}
	return false
}

// ServeStream implements stream.Handler.
func (s *Server) ServeStream(st stream.Server) {
	head := st.Request()
	if grpcwire.Claims(head) {
		if s.leavesToFallback(head) {
			s.config.Fallback.ServeStream(st)
		} else {
			s.serveGRPC(st)
		}
		return
	}
	for _, p := range s.config.Protocols {
		if p.Claims(head, s.methods) {
			s.serveWeb(p, st)
			return
		}
	}
	if s.config.Fallback != nil {
		s.config.Fallback.ServeStream(st)
		return
	}
	s.serveGRPC(st) // It refuses the content type as grpc-go does.
}

// leavesToFallback reports whether a gRPC call is the HTTP handler's to answer. That
// handler takes no authority with userinfo, and the client must still learn that
// its method is not implemented.
func (s *Server) leavesToFallback(head *stream.Head) bool {
	return s.config.FallbackTakesGRPC && s.methods[head.Path] == nil && !stream.HasUserinfo(head.Host())
}

func (s *Server) serveGRPC(st stream.Server) {
	var req protocol.Request
	c := &serverCall{server: s, stream: st}
	if c.grpc.Accept(st, &req) {
		c.exchange = &c.grpc
		c.serve(&req, s.codecFor(&req, protocol.GRPC))
	}
}

func (s *Server) serveWeb(p protocol.Server, st stream.Server) {
	if hasForbiddenAuthority(st) {
		st.Reset(stream.ProtocolError)
		return
	}
	c := &serverCall{server: s, stream: st}
	req, exchange := p.Accept(c.withCompression(withoutBody(withContinue(st))), s.methods)
	if exchange == nil {
		return
	}
	c.exchange = exchange
	if coder, ok := exchange.(protocol.Coder); ok {
		c.serve(&req, coder.Codec())
	} else {
		c.serve(&req, s.codecFor(&req, exchange.Protocol()))
	}
}

// hasForbiddenAuthority applies the one rule that net/http has for an authority
// over HTTP/2.
func hasForbiddenAuthority(st stream.Server) bool {
	if !stream.HasUserinfo(st.Request().Host()) {
		return false
	}
	_, checkedBelow := st.(stream.Parsed)
	return !checkedBelow
}

// codecFor falls back to protobuf for a codec it does not know, as grpc-go does.
func (s *Server) codecFor(req *protocol.Request, name protocol.Name) codec.Codec {
	forced := s.config.Codec
	switch {
	case req.Codec == "" || req.Codec == "proto":
		return s.protoCodec()
	case forced != nil && (name == protocol.GRPC || req.Codec != "json" || forced.Name() == "json"):
		// A forced binary codec is not meant for the JSON of browsers and curl.
		return forced
	}
	switch c := codec.Registered(req.Codec); {
	case c != nil:
		return c
	case req.Codec != "json" || s.config.JSON[name] == nil:
		return s.protoCodec()
	}
	return s.config.JSON[name]
}
