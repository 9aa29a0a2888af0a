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
	if head := st.Request(); !grpcwire.Claims(head) {
		for _, p := range s.config.Protocols {
			if !p.Claims(head, s.methods) {
				continue
			}
			if req, exchange := p.Accept(st, s.methods); exchange != nil {
				(&serverCall{server: s, stream: st, exchange: exchange}).serve(&req, s.codecFor(&req, false))
			}
			return
		}
		if s.config.Fallback != nil {
			s.config.Fallback.ServeStream(st)
			return
		}
	} else if s.config.FallbackTakesGRPC && s.methods[head.Path] == nil {
		s.config.Fallback.ServeStream(st)
		return
	}
	var req protocol.Request
	c := &serverCall{server: s, stream: st}
	if c.grpc.Accept(st, &req) {
		c.exchange = &c.grpc
		c.serve(&req, s.codecFor(&req, true))
	}
}

// codecFor falls back to protobuf for a codec it does not know, as grpc-go does.
func (s *Server) codecFor(req *protocol.Request, isGRPC bool) codec.Codec {
	forced := s.config.Codec
	switch {
	case req.Codec == "" || req.Codec == "proto":
		return s.protoCodec()
	case forced != nil && (isGRPC || req.Codec != "json" || forced.Name() == "json"):
		// A forced binary codec is not meant for the JSON of browsers and curl.
		return forced
	}
	switch c := codec.Registered(req.Codec); {
	case c != nil:
		return c
	case req.Codec != "json" || s.config.JSON == nil:
		return s.protoCodec()
	case req.ProtoNames:
		return s.config.JSONProtoNames
	}
	return s.config.JSON
}
