package rest

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
)

func TestAGroupHasBothItsNames(t *testing.T) {
	const schema = `name: "old.proto" message_type {
		name: "Old" nested_type {name: "Part"}
		field {name: "part" number: 1 label: LABEL_OPTIONAL type: TYPE_GROUP type_name: ".Old.Part"}
	}`
	source := new(descriptorpb.FileDescriptorProto)
	if err := prototext.Unmarshal([]byte(schema), source); err != nil {
		t.Fatal(err)
	}
	file, err := protodesc.NewFile(source, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"part", "Part"} {
		if fieldNamed(file.Messages().Get(0), name) == nil {
			t.Errorf("no field is named %s", name)
		}
	}
}
