// Package wire faces the server and its limits with clients that share none of its
// code: a scripted HTTP/2 peer, and grpc-go.
package wire
