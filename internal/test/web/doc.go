// Package web tests gRPC-Web, Connect, Twirp and HTTP routes on one port, over
// HTTP/1.1 and HTTP/2.
package web
