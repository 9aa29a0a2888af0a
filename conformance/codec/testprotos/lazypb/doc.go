// Package lazypb has what protobuf-go's own test schemas lack: an ordinary message
// that holds a lazy, recursive type which may lack required fields.
package lazypb

//go:generate protoc --go_out=paths=source_relative,default_api_level=API_OPAQUE:. chain.proto
