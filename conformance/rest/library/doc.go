// Package library is grpc-gateway's generated code for Google's library example.
package library

//go:generate sh -c "go run ./descriptors | protoc --descriptor_set_in=/dev/stdin --plugin=protoc-gen-grpc-gateway=$(go tool -n protoc-gen-grpc-gateway) --grpc-gateway_out=. --grpc-gateway_opt=module=google.golang.org/genproto/googleapis/example/library/v1,standalone=true,omit_package_doc=true google/example/library/v1/library.proto"
