package rest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

// MaxMaskBytes bounds the paths of an inferred mask. Each repeats the keys above
// it, so together they can be far longer than the body.
const MaxMaskBytes = 1 << 20

// inferMask gives a FieldMask the sorted paths of what a body names. The body has been
// decoded as a message of that type, so it is valid and its depth is bounded.
func inferMask(mask protoreflect.Message, body []byte, message protoreflect.MessageDescriptor) error {
	if isBlank(body) {
		return nil
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	var inferred maskBuilder
	if err := inferred.add(nil, value, message); err != nil {
		return err
	}
	slices.Sort(inferred.paths)
	list := mask.Mutable(mask.Descriptor().Fields().Get(0)).List()
	for _, path := range inferred.paths {
		list.Append(protoreflect.ValueOfString(path))
	}
	return nil
}

type maskBuilder struct {
	paths []string
	size  int
}

// add takes the JSON at a path. message is its type, or nil for what is replaced whole.
func (b *maskBuilder) add(path []string, value any, message protoreflect.MessageDescriptor) error {
	object, _ := value.(map[string]any)
	if len(object) == 0 || message == nil || message.FullName() == "google.protobuf.Any" {
		return b.addLeaf(path)
	}
	freeForm := message.FullName() == "google.protobuf.Struct" || message.FullName() == "google.protobuf.Value"
	for key, inner := range object {
		name, innerType := key, message
		if !freeForm {
			field := fieldNamed(message, key)
			if field == nil {
				return fmt.Errorf("%s has no field %.*q to update", message.FullName(), maxQuoted, key)
			}
			name, innerType = string(field.Name()), httprule.SingleMessage(field)
		}
		if err := b.add(append(path, name), inner, innerType); err != nil {
			return err
		}
	}
	return nil
}

func (b *maskBuilder) addLeaf(path []string) error {
	if len(path) == 0 {
		return nil
	}
	joined := strings.Join(path, ".")
	b.size += len(joined) + 1
	if b.size > MaxMaskBytes {
		return fmt.Errorf("the mask of its fields would be longer than %d bytes", MaxMaskBytes)
	}
	b.paths = append(b.paths, joined)
	return nil
}
