// Package arkepb is the code generated from arke.proto, the broker proxy's API.
package arkepb

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. --go-vtproto_out=paths=source_relative,features=marshal+unmarshal+size:. arke.proto
