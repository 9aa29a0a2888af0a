package rest

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// This file reads the headers that say how a call is to be carried.

func (e *exchange) readHeader(head *stream.Head, req *protocol.Request) *failure {
	for _, f := range head.Fields {
		var err error
		switch f.Name {
		case "grpc-timeout":
			req.Timeout, err = parseTimeout(f.Value)
			req.HasTimeout = req.Timeout > 0
		case "content-encoding":
			req.Compression = f.Value
		case "accept-encoding":
			unary.AddAccepted(req, f.Value)
		case "accept":
			e.events = e.events || e.binding.Method.IsStreamingServer() && asksForEvents(f.Value)
		case "te":
			e.trailers = e.trailers || strings.Contains(strings.ToLower(f.Value), "trailers")
		}
		if err != nil {
			return invalid(err)
		}
	}
	if refusal := e.server.checkBinaryHeaders(head); refusal != nil {
		return refusal
	}
	return e.setCompression(req)
}

// setCompression allows only for bodies of one message, since HTTP's content codings
// cover a whole body.
func (e *exchange) setCompression(req *protocol.Request) *failure {
	if !e.isEncoded(req.Compression) {
		req.Compression = ""
	}
	if err := unary.SetCompression(req); err != nil {
		return &failure{httpStatus: http.StatusUnsupportedMediaType, status: status.Convert(err)}
	}
	e.compressed = req.Compression != ""
	if e.compressed && e.binding.Method.IsStreamingClient() {
		refusal := status.New(codes.Unimplemented, "a stream of requests cannot have a Content-Encoding")
		return &failure{httpStatus: http.StatusUnsupportedMediaType, status: refusal}
	}
	if e.binding.Method.IsStreamingServer() {
		req.Accept, req.ReplyCompression = "", ""
	}
	return nil
}

// isEncoded reports whether a request's Content-Encoding describes a body that is read.
// grpc-gateway never looks at it, so clients get away with values such as "UTF-8". JSON
// that is in fact encoded fails to parse, but nothing would reveal that of raw data.
func (e *exchange) isEncoded(coding string) bool {
	if coding == "" || !e.readsBody() {
		return false
	}
	coding = strings.ToLower(coding)
	switch coding {
	case "br", "compress", "deflate", "zstd":
		return true
	}
	return e.raw || e.form || encoding.GetCompressor(coding) != nil
}

// parseTimeout takes more digits than gRPC's eight, as grpc-gateway does. It returns 0 for no time-out.
func parseTimeout(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	last := len(text) - 1
	count, badCount := strconv.ParseUint(text[:last], 10, 64)
	unit, badUnit := grpcwire.ParseTimeout("1" + text[last:])
	if badCount != nil || badUnit != nil {
		return 0, fmt.Errorf("header Grpc-Timeout: %.*q is not a number and one of the units H, M, S, m, u and n", maxQuoted, text)
	}
	if count > uint64(math.MaxInt64/unit) {
		return math.MaxInt64, nil
	}
	return unit * time.Duration(count), nil
}
