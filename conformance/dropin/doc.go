// Package dropin runs published libraries that are written in terms of grpc-go's
// own types, with only godwit.Serve and godwit.NewClientConn changed, and compares
// the outcome with grpc-go's. It has only tests.
package dropin
