package rest

import (
	"cmp"
	"net/http"
	"net/url"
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
	if p.config.ErrorWriter != nil {
		w := newRecorder(f.fields)
		if p.guard(func() { p.config.ErrorWriter(w, httpRequest(s), f.httpStatus, f.status) }) {
			return w.response(f).sendCopy(s, w.body)
		}
		f = *hookPanicked()
	}
	body := p.encodeStatus(f.status)
	if f.streamed {
		body = errorLine(body)
	} else if f.status.Code() == codes.Unauthenticated {
		f.fields = appendField(f.fields, "www-authenticate", protocol.Shorten(f.status.Message(), maxChallenge))
	}
	return response{f.httpStatus, jsonType, f.fields, f.trailers}.send(s, body)
}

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

// httpRequest returns a stream's request, without its body.
func httpRequest(s stream.Server) *http.Request {
	head, link := s.Request(), s.Link()
	r := &http.Request{
		Method: head.Method, Host: head.Host(), RequestURI: head.Path, ProtoMajor: link.HTTPMajor,
		Header: headerOf(head.Fields), Body: http.NoBody, TLS: link.TLS,
	}
	target, err := url.ParseRequestURI(head.Path)
	if err != nil {
		target = &url.URL{Path: protocol.PathOf(head)}
	}
	r.URL = target
	if link.Remote != nil {
		r.RemoteAddr = link.Remote.String()
	}
	return r.WithContext(link.Context)
}

func headerOf(fields []stream.Field) http.Header {
	header := make(http.Header, len(fields))
	for _, f := range fields {
		header.Add(f.Name, f.Value)
	}
	return header
}

// A recorder is the http.ResponseWriter of an ErrorWriter.
type recorder struct {
	header     http.Header
	httpStatus int
	body       []byte
}

func newRecorder(fields []stream.Field) *recorder {
	w := &recorder{header: headerOf(fields)}
	w.header.Set("Content-Type", jsonType)
	return w
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(httpStatus int) {
	if w.httpStatus == 0 && IsFinalStatus(httpStatus) {
		w.httpStatus = httpStatus
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return len(p), nil
}

// response has the failure's own status unless the writer chose one.
func (w *recorder) response(f failure) response {
	r := response{httpStatus: cmp.Or(w.httpStatus, f.httpStatus), contentType: w.header.Get("Content-Type"), trailers: f.trailers}
	for name, values := range w.header {
		for _, value := range values {
			r.fields = appendField(r.fields, name, value)
		}
	}
	return r
}

// IsFinalStatus reports whether a response can end with an HTTP status.
func IsFinalStatus(httpStatus int) bool { return httpStatus >= 200 && httpStatus <= 599 }
