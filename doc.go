// Package godwit is a gRPC server and client that run existing generated code.
//
// In a program written for grpc-go, replace server.Serve(l) with [Serve](server, l)
// and grpc.NewClient with [NewClientConn]. The program's types, options and
// libraries stay as they are, while Godwit's own implementation, which these pages
// call its engine, carries the calls. With [Protocols] and [HTTPHandler] the same
// port also answers gRPC-Web, Connect, Twirp and ordinary HTTP routes, and package
// rest adds REST.
//
// [NewServer] and [NewClient] are the native API, whose options carry grpc-go's
// names and meanings. grpc-go's status, codes, metadata, peer, credentials,
// keepalive, stats, encoding, health and reflection packages work with both.
package godwit
