// Command descriptors writes a descriptor set of the library example to standard
// output, since its Go package comes without the sources.
package main

import (
	"log"
	"os"

	_ "google.golang.org/genproto/googleapis/example/library/v1" // It adds its files to the registry.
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
