// Package grpcwire is the gRPC protocol: its heads, message flags, timeouts and
// trailers. gRPC-Web builds on its exported parts.
package grpcwire

import (
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// ContentType is gRPC's media type, which a codec's name may follow.
const ContentType = "application/grpc"

// Subtype returns the codec that a content type names after base ("" for
// none), and whether the type is of that family.
func Subtype(contentType, base string) (codec string, ok bool) {
	if contentType == base {
		return "", true
	}
	if len(contentType) < len(base) || !strings.EqualFold(contentType[:len(base)], base) {
		return "", false
	}
	rest, _, _ := strings.Cut(contentType[len(base):], ";")
	rest = strings.TrimRight(rest, " \t")
	if rest == "" {
		return "", true
	}
	if rest[0] != '+' {
		return "", false
	}
	return strings.ToLower(rest[1:]), true
}

// A Refusal is the answer to a request that cannot become a call.
type Refusal struct {
	HTTPStatus int
	Status     *status.Status
}

func refuse(httpStatus int, code codes.Code, format string, args ...any) *Refusal {
	return &Refusal{HTTPStatus: httpStatus, Status: status.New(code, fmt.Sprintf(format, args...))}
}

// ParseRequest reads the head of a request whose content type is of the family
// base. The refusals and their order are grpc-go's.
func ParseRequest(head *stream.Head, base string, req *protocol.Request) *Refusal {
	var (
		contentType string
		accepts     []string // after the first
		hosts       int
		malformed   *Refusal
	)
	for _, f := range head.Fields {
		switch f.Name {
		case "content-type":
			contentType = f.Value
		case "grpc-encoding":
			if f.Value != "identity" {
				req.Compression, req.ReplyCompression = f.Value, f.Value
			}
		case "grpc-accept-encoding":
			if req.Accept == "" {
				req.Accept = f.Value
			} else {
				accepts = append(accepts, f.Value)
			}
		case "grpc-timeout":
			var err error
			req.Timeout, err = ParseTimeout(f.Value)
			if err != nil {
				malformed = refuse(http.StatusBadRequest, codes.Internal, "malformed grpc-timeout: %v", err)
			}
			req.HasTimeout = true
		case "host":
			hosts++
		default:
			if !protocol.Binary(f.Name) {
				continue
			}
			if err := protocol.AddField(nil, f); err != nil {
				malformed = refuse(http.StatusBadRequest, codes.Internal, "%v", err)
			}
		}
	}
	if accepts != nil {
		req.Accept += "," + strings.Join(accepts, ",")
	}
	if req.ReplyCompression != "" && req.Accept != "" && !lists(req.Accept, req.ReplyCompression) {
		req.ReplyCompression = "" // a client may write what it cannot read (gRPC's compression.md)
	}
	req.Method = head.Path
	var ok bool
	req.Codec, ok = Subtype(contentType, base)
	// gRPC-Web takes any request that net/http would, also one that names no host.
	needsOneHost := base == ContentType
	switch {
	case needsOneHost && hosts > 1:
		return refuse(http.StatusBadRequest, codes.Internal, "request has %d host headers; it may have one", hosts)
	case !ok:
		return refuse(http.StatusUnsupportedMediaType, codes.InvalidArgument, "invalid gRPC request content-type %q", contentType)
	case malformed != nil:
		return malformed
	case needsOneHost && hosts == 0 && head.Authority == "":
		return refuse(http.StatusBadRequest, codes.Internal, "no host or :authority header present")
	case head.Method != http.MethodPost:
		return refuse(http.StatusMethodNotAllowed, codes.Internal, "Received a HEADERS frame with :method %q which should be POST", head.Method)
	}
	return nil
}

// lists reports whether a value of grpc-accept-encoding names a compressor.
func lists(accept, name string) bool {
	for listed := range strings.SplitSeq(accept, ",") {
		if strings.TrimSpace(listed) == name {
			return true
		}
	}
	return false
}
