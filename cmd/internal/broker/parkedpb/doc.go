// Package parkedpb is the code generated from parked.proto, the proxy's service
// for parked messages.
package parkedpb

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. parked.proto
