// Command googleapis writes a descriptor set of google/api's annotations to standard
// output, so that protoc can compile a schema that imports them without their sources.
package main

import (
	"log"
	"os"

	_ "google.golang.org/genproto/googleapis/api/annotations" // Each import adds its files to the registry.
	_ "google.golang.org/genproto/googleapis/api/httpbody"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

func main() {
	var set descriptorpb.FileDescriptorSet
	for file := range protoregistry.GlobalFiles.RangeFiles {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	data, err := proto.Marshal(&set)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := os.Stdout.Write(data); err != nil {
		log.Fatal(err)
	}
}
