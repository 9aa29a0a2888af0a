package rest

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// An ErrorWriter writes the response of a request that failed.
type ErrorWriter func(w http.ResponseWriter, r *http.Request, httpStatus int, st *status.Status)

// A failure is an error before the response has begun.
type failure struct {
	httpStatus       int
	status           *status.Status
	fields, trailers []stream.Field
	streamed         bool // It is the last line of a stream.
}

func invalid(err error) *failure {
	return &failure{httpStatus: http.StatusBadRequest, status: status.New(codes.InvalidArgument, err.Error())}
}

func wrongMethod(allowed []string) *failure {
	return &failure{
		httpStatus: http.StatusMethodNotAllowed,
		status:     status.New(codes.Unimplemented, http.StatusText(http.StatusMethodNotAllowed)),
		fields:     []stream.Field{{Name: "allow", Value: strings.Join(allowed, ", ")}},
	}
}

func hookPanicked() *failure {
	return &failure{httpStatus: http.StatusInternalServerError, status: status.New(codes.Internal, "a REST hook panicked")}
}

// httpStatuses is the mapping in google/rpc/code.proto.
var httpStatuses = map[codes.Code]int{
	codes.Canceled:           499,
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.ResourceExhausted:  http.StatusTooManyRequests,
	codes.FailedPrecondition: http.StatusBadRequest,
	codes.Aborted:            http.StatusConflict,
	codes.OutOfRange:         http.StatusBadRequest,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.Unauthenticated:    http.StatusUnauthorized,
}

func httpStatusOf(code codes.Code) int {
	return cmp.Or(httpStatuses[code], http.StatusInternalServerError)
}

// maxChallenge keeps a long message from costing the client the whole response.
const maxChallenge = 4 << 10

func (p *Server) sendFailure(s stream.Server, f failure) error {
	// A stream's client reads lines, however early the error comes. grpc-gateway too keeps
	// its error handler away from them.
	if p.config.ErrorWriter != nil && !f.streamed {
		w := newRecorder(f.fields)
		returned := p.guard(func() { p.config.ErrorWriter(w, httpRequest(s.Link().Context, s), f.httpStatus, f.status) })
		switch {
		case !returned:
			f = *hookPanicked()
		case w.answered:
			return w.response(f).sendCopy(s, w.body)
		default:
			f.fields = w.response(f).fields
		}
	}
	body := p.encodeStatus(f.status)
	if f.streamed {
		body = errorLine(body)
	} else if f.status.Code() == codes.Unauthenticated {
		challenge := oneLine.Replace(protocol.Shorten(f.status.Message(), maxChallenge))
		f.fields = appendField(f.fields, "www-authenticate", challenge)
	}
	return response{f.httpStatus, jsonType, f.fields, f.trailers}.send(s, body)
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// encodeStatus returns a google.rpc.Status in JSON. It leaves out a detail whose type is
// not linked into the program, which has no JSON, so that the code and the message arrive.
func (p *Server) encodeStatus(st *status.Status) *buffer.Buf {
	message := st.Proto()
	message.Message = strings.ToValidUTF8(message.GetMessage(), "\uFFFD")
	message.Details = slices.DeleteFunc(message.GetDetails(), func(detail *anypb.Any) bool {
		encoded, err := p.codec.Marshal(detail)
		encoded.Free()
		return err != nil
	})
	encoded, err := p.codec.Marshal(message)
	if err != nil {
		return buffer.From([]byte(`{"code":13,"message":"the error has no JSON"}`))
	}
	return encoded
}

// IsFinalStatus reports whether a response can end with an HTTP status.
func IsFinalStatus(httpStatus int) bool { return httpStatus >= 200 && httpStatus <= 599 }
