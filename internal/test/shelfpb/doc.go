// Package shelfpb is the annotated schema of the REST tests and examples.
package shelfpb

//go:generate sh -c "go run ../googleapis | protoc --descriptor_set_in=/dev/stdin -I . --go_out=. --go_opt=paths=source_relative --go-grpc_out=. --go-grpc_opt=paths=source_relative shelf.proto"
