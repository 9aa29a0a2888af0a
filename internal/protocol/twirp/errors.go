package twirp

import (
	"encoding/json"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

type wireCode struct {
	name       string
	httpStatus int
}

// The two codes that gRPC lacks.
var (
	badRoute  = wireCode{"bad_route", http.StatusNotFound}
	malformed = wireCode{"malformed", http.StatusBadRequest}
)

var wireCodes = [...]wireCode{
	codes.Canceled:           {"canceled", http.StatusRequestTimeout},
	codes.Unknown:            {"unknown", http.StatusInternalServerError},
	codes.InvalidArgument:    {"invalid_argument", http.StatusBadRequest},
	codes.DeadlineExceeded:   {"deadline_exceeded", http.StatusRequestTimeout},
	codes.NotFound:           {"not_found", http.StatusNotFound},
	codes.AlreadyExists:      {"already_exists", http.StatusConflict},
	codes.PermissionDenied:   {"permission_denied", http.StatusForbidden},
	codes.ResourceExhausted:  {"resource_exhausted", http.StatusTooManyRequests},
	codes.FailedPrecondition: {"failed_precondition", http.StatusPreconditionFailed},
	codes.Aborted:            {"aborted", http.StatusConflict},
	codes.OutOfRange:         {"out_of_range", http.StatusBadRequest},
	codes.Unimplemented:      {"unimplemented", http.StatusNotImplemented},
	codes.Internal:           {"internal", http.StatusInternalServerError},
	codes.Unavailable:        {"unavailable", http.StatusServiceUnavailable},
	// The specification writes "dataloss", but Twirp's Go clients refuse any
	// spelling but this one. Both are read.
	codes.DataLoss:        {"data_loss", http.StatusInternalServerError},
	codes.Unauthenticated: {"unauthenticated", http.StatusUnauthorized},
}

type wireError struct {
	Code    string            `json:"code"`
	Message string            `json:"msg"`
	Meta    map[string]string `json:"meta,omitempty"`
}

func (c wireCode) failure(message string, meta map[string]string) unary.Failure {
	return unary.Failure{HTTPStatus: c.httpStatus, Body: unary.JSON(wireError{c.name, message, meta})}
}

// failReply writes a call's error. Twirp has a map of strings in place of
// details: that is an ErrorInfo's metadata, and the details go in a header.
func failReply(r protocol.Reply) unary.Failure {
	code := wireCodes[codes.Unknown]
	if r.BadMessage {
		code = malformed
	} else if r.Status.Code() <= codes.Unauthenticated {
		code = wireCodes[r.Status.Code()]
	}
	f := code.failure(r.Status.Message(), errorMetadata(r.Status))
	for _, field := range grpcwire.Trailers(r.Status, nil) {
		if field.Name == grpcwire.DetailsField {
			f.Fields = append(f.Fields, field)
		}
	}
	return f
}

// errorMetadata returns the metadata of a status's first ErrorInfo.
func errorMetadata(st *status.Status) map[string]string {
	for _, detail := range st.Proto().GetDetails() {
		var info errdetails.ErrorInfo
		if detail.UnmarshalTo(&info) == nil {
			return info.GetMetadata()
		}
	}
	return nil
}

func parseCode(name string) (codes.Code, bool) {
	switch name {
	case badRoute.name:
		return codes.Unimplemented, true
	case malformed.name:
		return codes.InvalidArgument, true
	case "dataloss":
		return codes.DataLoss, true
	}
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		if wireCodes[c].name == name {
			return c, true
		}
	}
	return codes.Unknown, false
}

// parseError reverses failReply.
func parseError(head *stream.Head, body []byte) *status.Status {
	var e wireError
	if json.Unmarshal(body, &e) != nil {
		return nil
	}
	code, ok := parseCode(e.Code)
	if !ok {
		return nil
	}
	st := status.New(code, e.Message)
	if details := head.Get(grpcwire.DetailsField); details != "" {
		fields := append(grpcwire.Trailers(st, nil), stream.Field{Name: grpcwire.DetailsField, Value: details})
		if full := grpcwire.ParseStatus(fields); full.Code() == code {
			return full
		}
	}
	if len(e.Meta) == 0 {
		return st
	}
	full, err := st.WithDetails(&errdetails.ErrorInfo{Reason: e.Code, Domain: "twirp", Metadata: e.Meta})
	if err != nil {
		return st
	}
	return full
}
