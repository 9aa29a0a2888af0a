package faultyserver

import (
	"fmt"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
)

// A Fault is one way to answer a unary call, and what the client must make of it.
type Fault struct {
	Name   string
	Code   codes.Code
	Text   string // part of the status message
	Script func(*Reply)
}

// Faults returns answers that are wrong, or right in an unusual way. After none
// of them may a client send its request again.
func Faults() []Fault {
	faults := []Fault{
		{"interim head", codes.OK, "", func(r *Reply) { r.Fields(false, ":status", "103").Head().Message().OK() }},
		{"byte by byte", codes.OK, "", func(r *Reply) {
			r.Head()
			for i := range len(Hello) {
				r.Data(false, Hello[i:i+1])
			}
			r.OK()
		}},
		{"reset after the trailers", codes.OK, "", func(r *Reply) { r.Head().Message().OK(); r.Reset(http2.ErrCodeNo) }},
		{"cut after the trailers", codes.OK, "", func(r *Reply) { r.GoAway(r.Stream, http2.ErrCodeNo, "").Head().Message().OK(); r.Cut() }},
		{"error after the reply", codes.Aborted, "", func(r *Reply) { r.Head().Message().Fields(true, "grpc-status", "10") }},
		{"bad escape", codes.NotFound, "50% é", func(r *Reply) { r.Only("grpc-status", "5", "grpc-message", "50% %C3%A9") }},
		{"unknown code", 99, "", func(r *Reply) { r.Only("grpc-status", "99") }},
		{"malformed code", codes.Unknown, "malformed grpc-status", func(r *Reply) { r.Only("grpc-status", "OK") }},
		{"no code", codes.Unknown, "", func(r *Reply) { r.Head().Message().Fields(true, "note", "none") }},
		{"no code, trailers only", codes.Unknown, "", func(r *Reply) { r.Only() }},
		{"no trailers", codes.Internal, "without sending trailers", func(r *Reply) { r.Head().Data(true, Hello) }},
		{"details of another code", codes.Internal, "mismatch", func(r *Reply) { r.Only("grpc-status", "5", "grpc-status-details-bin", "CAM") }},
		{"undecodable details", codes.NotFound, "", func(r *Reply) { r.Only("grpc-status", "5", "grpc-status-details-bin", "/w") }},
		{"bad base64 in the header", codes.Internal, "malformed key-bin", func(r *Reply) { r.Head("key-bin", "!").Message().OK() }},
		{"bad base64 in the trailers", codes.Internal, "malformed key-bin", func(r *Reply) { r.Head().Message().Fields(true, "grpc-status", "0", "key-bin", "!") }},
		{"no content type", codes.Unknown, "missing HTTP content-type", func(r *Reply) { r.Fields(true, ":status", "200", "grpc-status", "0") }},
		{"no HTTP status", codes.Internal, "", func(r *Reply) { r.Fields(true, "server", "x") }},
		{"gRPC status with HTTP 503", codes.NotFound, "", func(r *Reply) {
			r.Fields(true, ":status", "503", "content-type", "application/grpc", "grpc-status", "5")
		}},
		{"second head", codes.Internal, "", func(r *Reply) { r.Head().Head().Message().OK() }},
		{"no reply", codes.Unimplemented, "cardinality", func(r *Reply) { r.Head().OK() }},
		{"no reply, trailers only", codes.Unimplemented, "cardinality", func(r *Reply) { r.Only("grpc-status", "0") }},
		{"two replies", codes.Unimplemented, "cardinality", func(r *Reply) { r.Head().Message().Message().OK() }},
		{"half a message", codes.Internal, "unexpected EOF", func(r *Reply) { r.Head().Data(false, Hello[:8]).OK() }},
		{"half a prefix", codes.Internal, "unexpected EOF", func(r *Reply) { r.Head().Data(false, Hello[:2]).OK() }},
		{"huge length", codes.ResourceExhausted, "larger than max", func(r *Reply) { r.Head().Data(false, "\x00\xff\xff\xff\xff") }},
		{"unknown flag", codes.Internal, "payload format 7", func(r *Reply) { r.Head().Data(false, "\x07"+Hello[1:]).OK() }},
		{"compressed without encoding", codes.Internal, "compressed flag", func(r *Reply) { r.Head().Data(false, "\x01"+Hello[1:]).OK() }},
		{"unknown encoding", codes.Internal, `"zip"`, func(r *Reply) { r.Head("grpc-encoding", "zip").Data(false, "\x01"+Hello[1:]).OK() }},
		{"corrupt gzip", codes.Internal, "decompress", func(r *Reply) { r.Head("grpc-encoding", "gzip").Data(false, "\x01"+Hello[1:]).OK() }},
		{"corrupt message", codes.Internal, "unmarshal", func(r *Reply) { r.Head().Data(false, "\x00\x00\x00\x00\x01\xff").OK() }},
		{"cut at once", codes.Unavailable, "", (*Reply).Cut},
		{"cut in a message", codes.Unavailable, "", func(r *Reply) { r.Head().Data(false, Hello[:8]).Cut() }},
		{"cut after GOAWAY", codes.Unavailable, "bug", func(r *Reply) { r.GoAway(r.Stream, http2.ErrCodeInternal, "bug").Cut() }},
		{"not HTTP/2", codes.Unavailable, "", func(r *Reply) { _, _ = r.Conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n")) }},
	}
	for status, code := range map[int]codes.Code{
		200: codes.Unknown, 302: codes.Unknown, 400: codes.Internal, 401: codes.Unauthenticated, 403: codes.PermissionDenied,
		404: codes.Unimplemented, 429: codes.Unavailable, 500: codes.Unknown, 502: codes.Unavailable, 504: codes.Unavailable,
	} {
		faults = append(faults, Fault{fmt.Sprint("HTML page ", status), code, "upstream is down", func(r *Reply) { r.Page(status) }})
	}
	for reset, code := range map[http2.ErrCode]codes.Code{
		http2.ErrCodeNo: codes.Internal, http2.ErrCodeProtocol: codes.Internal, http2.ErrCodeCancel: codes.Canceled,
		http2.ErrCodeFlowControl: codes.ResourceExhausted, http2.ErrCodeEnhanceYourCalm: codes.ResourceExhausted,
		http2.ErrCodeInadequateSecurity: codes.PermissionDenied, 0x99: codes.Unknown,
	} {
		faults = append(faults,
			Fault{fmt.Sprint("reset ", reset), code, "RST_STREAM", func(r *Reply) { r.Reset(reset) }},
			Fault{fmt.Sprint("late reset ", reset), code, "RST_STREAM", func(r *Reply) { r.Head().Message().Reset(reset) }})
	}
	return faults
}
