package connectadapter

import (
	"crypto/tls"
	"net/http"
	"reflect"
	"sync/atomic"
	"unsafe"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit/internal/client"
)

// Handlers and interceptors find their request's HTTP method, URL and TLS state in
// two types of connecthttp, which have no exported field and no constructor. The
// types below are their twins. If a release of connect-go lays its own out
// differently, calls go without a TransportInfo.
type (
	serverInfo struct {
		request *http.Request
	}
	clientInfo struct {
		request  atomic.Pointer[http.Request]
		response atomic.Pointer[responseInfo]
	}
	responseInfo struct {
		status int
		proto  string
		tls    *tls.ConnectionState
	}
)

var (
	serverInfoIsTwin = sameLayout(reflect.TypeFor[serverInfo](), reflect.TypeFor[connecthttp.ServerInfo]())
	clientInfoIsTwin = sameLayout(reflect.TypeFor[clientInfo](), reflect.TypeFor[connecthttp.ClientInfo]())
)

// httpVersions are the values of http.Request.Proto, by major version.
var httpVersions = [...]string{1: "HTTP/1.1", 2: "HTTP/2.0", 3: "HTTP/3.0"}

// sameLayout reports whether two types differ only in the names of structs. The
// first must not refer to itself.
func sameLayout(a, b reflect.Type) bool {
	if a == b {
		return true
	}
	if a.Kind() != b.Kind() || a.Size() != b.Size() {
		return false
	}
	if a.Kind() == reflect.Pointer || a.Kind() == reflect.Array {
		return sameLayout(a.Elem(), b.Elem())
	}
	if a.Kind() != reflect.Struct || a.NumField() != b.NumField() {
		return false
	}
	for i := range a.NumField() {
		x, y := a.Field(i), b.Field(i)
		if x.Name != y.Name || x.Offset != y.Offset || !sameLayout(x.Type, y.Type) {
			return false
		}
	}
	return true
}

func setServerInfo(info *connect.CallInfo, request *http.Request) {
	if serverInfoIsTwin {
		info.TransportInfo = (*connecthttp.ServerInfo)(unsafe.Pointer(&serverInfo{request}))
	}
}

func setClientInfo(info *connect.CallInfo, twin *clientInfo) {
	if clientInfoIsTwin {
		info.TransportInfo = (*connecthttp.ClientInfo)(unsafe.Pointer(twin))
	}
}

// update shows as much of a call as its report has.
func (c *clientInfo) update(report *client.Report) {
	if report.Request == nil {
		return
	}
	target := urlOf(report.Request)
	target.Scheme, target.Host = report.Request.Scheme, report.Authority
	c.request.Store(&http.Request{Method: report.Request.Method, URL: target})
	if report.Response == nil {
		return
	}
	response := &responseInfo{status: report.Response.Status, proto: httpVersions[report.HTTPMajor]}
	if secure, ok := report.Peer.AuthInfo.(credentials.TLSInfo); ok {
		response.tls = new(secure.State)
	}
	c.response.Store(response)
}
