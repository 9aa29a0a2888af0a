package expect

import (
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// registering keeps two goroutines from adding one name, which would panic.
var registering sync.Mutex

// allowInAny lets expressions look into an Any that holds a message of files.
// cel-go unpacks an Any through the process's own registry and takes no other.
func allowInAny(files map[string]protoreflect.FileDescriptor) error {
	if files["google/protobuf/any.proto"] == nil {
		return nil
	}
	registering.Lock()
	defer registering.Unlock()
	for _, file := range files {
		if err := registerLocked(file.Messages()); err != nil {
			return err
		}
	}
	return nil
}

func registerLocked(messages protoreflect.MessageDescriptors) error {
	for i := range messages.Len() {
		md := messages.Get(i)
		if _, err := protoregistry.GlobalTypes.FindMessageByName(md.FullName()); err == protoregistry.NotFound {
			if err := protoregistry.GlobalTypes.RegisterMessage(dynamicpb.NewMessageType(md)); err != nil {
				return err
			}
		}
		if err := registerLocked(md.Messages()); err != nil {
			return err
		}
	}
	return nil
}
