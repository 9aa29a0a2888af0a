package payload

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// splitBinary reads raw as messages that each follow their length as a varint,
// or else as one message. Some bytes can be read both ways; the sequence wins
// unless only the single message is free of unknown fields.
func splitBinary(origin string, raw []byte, md protoreflect.MessageDescriptor) ([][]byte, error) {
	sequence, sequenceKnown := delimited(raw, md)
	if len(sequence) > 0 && sequenceKnown {
		return sequence, nil
	}
	singleKnown, err := check(raw, md)
	switch {
	case len(sequence) > 0 && !singleKnown:
		return sequence, nil
	case err != nil:
		return nil, fmt.Errorf("%s: neither one %s in protobuf's binary form nor several with length prefixes: %w", origin, md.FullName(), err)
	}
	return [][]byte{raw}, nil
}

func delimited(raw []byte, md protoreflect.MessageDescriptor) (messages [][]byte, allKnown bool) {
	allKnown = true
	for len(raw) > 0 {
		message, n := protowire.ConsumeBytes(raw)
		if n < 0 {
			return nil, false
		}
		known, err := check(message, md)
		if err != nil {
			return nil, false
		}
		messages, allKnown, raw = append(messages, message), allKnown && known, raw[n:]
	}
	return messages, allKnown
}

func check(raw []byte, md protoreflect.MessageDescriptor) (known bool, err error) {
	message := dynamicpb.NewMessage(md)
	err = proto.Unmarshal(raw, message)
	return err == nil && len(message.GetUnknown()) == 0, err
}
