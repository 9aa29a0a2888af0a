package grpcwire

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// maxQuotedBody is how much of an answer that is not gRPC goes into the error.
const maxQuotedBody = 1024

// CodeOfHTTP returns the code for an HTTP answer that carries no status, by
// gRPC's http-grpc-status-mapping.md.
func CodeOfHTTP(httpStatus int) codes.Code {
	switch httpStatus {
	case http.StatusBadRequest:
		return codes.Internal
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.Unimplemented
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return codes.Unavailable
	}
	return codes.Unknown
}

// ParseResponse reads the head of a response whose content type should be of
// the family base. It returns the compressor's name, or the status of a call
// that cannot go on.
func ParseResponse(head *stream.Head, base string) (compression string, st *status.Status) {
	var (
		contentType       string
		hasStatus, family bool
		malformed         *status.Status
	)
	for _, f := range head.Fields {
		switch f.Name {
		case "content-type":
			contentType = f.Value
			if _, ok := Subtype(f.Value, base); ok {
				family = true
			}
		case "grpc-encoding":
			compression = f.Value
		case "grpc-status":
			hasStatus = true
		default:
			if err := protocol.AddField(nil, f); err != nil {
				malformed = status.Newf(codes.Internal, "transport: malformed %s: %v", f.Name, err)
			}
		}
	}
	if family && (head.Status == http.StatusOK || hasStatus) {
		return compression, malformed
	}
	message := fmt.Sprintf("unexpected HTTP status code received from server: %d (%s)", head.Status, http.StatusText(head.Status))
	switch {
	case family:
	case contentType == "":
		message += "; malformed header: missing HTTP content-type"
	default:
		message += fmt.Sprintf("; transport: received unexpected content-type %q", contentType)
	}
	return "", status.New(CodeOfHTTP(head.Status), message)
}

// QuoteBody adds the start of the body to the status of an answer that is not
// of the family base, since a proxy's error page usually names the trouble.
func QuoteBody(st *status.Status, head *stream.Head, base string, body stream.Receiver) *status.Status {
	if _, ok := Subtype(head.Get("content-type"), base); ok {
		return st
	}
	// Only the first bytes are awaited: the page may never end.
	page, _ := body.Recv(nil, 1)
	defer page.Free()
	return status.Newf(st.Code(), "%s\ndata: %q", st.Message(), page.Bytes()[:min(page.Len(), maxQuotedBody)])
}

func statesCode(fields []stream.Field) bool {
	return slices.ContainsFunc(fields, func(f stream.Field) bool { return f.Name == "grpc-status" })
}

// ParseStatus returns the outcome that trailers state, or nil for a plain OK.
func ParseStatus(fields []stream.Field) *status.Status {
	var (
		code             = codes.Unknown
		message, details string
		detailFields     int
	)
	for _, f := range fields {
		switch f.Name {
		case "grpc-status":
			n, err := strconv.ParseInt(f.Value, 10, 32)
			if err != nil {
				return status.Newf(codes.Unknown, "transport: malformed grpc-status: %v", err)
			}
			code = codes.Code(uint32(n)) //nolint:gosec // a negative code wraps, as it does in grpc-go
		case "grpc-message":
			message = DecodeMessage(f.Value)
		default:
			if err := protocol.AddField(nil, f); err != nil {
				return status.Newf(codes.Internal, "transport: malformed %s: %v", f.Name, err)
			}
			if f.Name == DetailsField {
				details = f.Value
				detailFields++
			}
		}
	}
	if detailFields == 1 {
		var full spb.Status
		if raw, err := protocol.DecodeBinary(details); err == nil && proto.Unmarshal(raw, &full) == nil {
			st := status.FromProto(&full)
			if st.Code() != code {
				return status.Newf(codes.Internal, "grpc-status-details-bin mismatch: grpc-status=%v, grpc-message=%q, grpc-status-details-bin=%+v", code, message, &full)
			}
			return st
		}
	}
	if code == codes.OK {
		return nil
	}
	return status.New(code, message)
}

// ResponseMetadata builds the metadata of a response's header or trailers.
func ResponseMetadata(fields []stream.Field) metadata.MD {
	md := make(metadata.MD, len(fields))
	for _, f := range fields {
		if !protocol.Reserved(f.Name) || f.Name == "content-type" || f.Name == "user-agent" {
			_ = protocol.AddField(md, f) // a malformed value has failed the call already
		}
	}
	return md
}
