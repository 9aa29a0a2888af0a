package connect

import (
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// NotModified is the status with which a handler answers a conditional GET. It is
// known by its address, so no other status can be taken for it.
var NotModified = status.New(codes.Unknown, "not modified")

// alwaysOnGet is on every answer to a GET, which a cache may keep: another
// client's Accept-Encoding can give the same URL another body.
var alwaysOnGet = []stream.Field{unary.VaryEncoding}

// failGet is failReply for a GET request.
func failGet(r protocol.Reply) unary.Failure {
	if r.Status == NotModified {
		return unary.Failure{HTTPStatus: http.StatusNotModified}
	}
	return failReply(r)
}
