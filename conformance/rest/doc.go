// Package godwitdiff sends the same requests to grpc-gateway in front of grpc-go and to
// Godwit's REST, and compares what the clients and the handlers see. It also holds the
// OpenAPI document against an outside validator. It has tests only.
package godwitdiff
