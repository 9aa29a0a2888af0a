package replies

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	// maxDepth is the depth below which a message counts as one value.
	maxDepth   = 4
	digestSize = 8
)

// Tally decodes what the watch kept, once the round is over. It returns nil if
// there was no reply. alike says that every reply answers the same request.
func (w *Watch) Tally(decode func([]byte) (proto.Message, error), alike bool) *result.Replies {
	w.mu.Lock()
	defer w.mu.Unlock()
	first := w.first.Load()
	if first == nil {
		return nil
	}
	// Samples that equal the first are decoded once.
	weights := map[*[]byte]int64{}
	for _, sample := range slices.Concat(w.even.samples, w.odd.samples) {
		weights[cmp.Or(sample, first)]++
	}
	tally := &result.Replies{Alike: alike}
	values := map[string]map[string]int64{} // how often each field had each digest
	for sample, weight := range weights {
		tally.Read += weight
		message, err := decode(*sample)
		if err != nil {
			tally.Broken += weight
			continue
		}
		if proto.Size(message) == 0 {
			tally.Empty += weight
		}
		digests := fieldDigests{}
		digests.addMessage("", message.ProtoReflect(), 1)
		for path, digest := range digests {
			if values[path] == nil {
				values[path] = map[string]int64{}
			}
			values[path][hex.EncodeToString(digest.Sum(nil)[:digestSize])] += weight
		}
	}
	tally.Fields = commonest(values)
	return tally
}

func commonest(values map[string]map[string]int64) map[string]result.Field {
	fields := map[string]result.Field{}
	for path, counts := range values {
		var field result.Field
		for digest, count := range counts {
			field.Present += count
			if count > field.Same {
				field.Value, field.Same = digest, count
			}
		}
		fields[path] = field
	}
	return fields
}

// fieldDigests has one digest for each path in a reply, such as "items.price".
// The elements of a list or a map add to the same paths, in order.
type fieldDigests map[string]hash.Hash

func (d fieldDigests) write(path string, value []byte) {
	if d[path] == nil {
		d[path] = sha256.New()
	}
	fmt.Fprintf(d[path], "%d:%s", len(value), value)
}

func (d fieldDigests) addMessage(prefix string, message protoreflect.Message, depth int) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		d.addField(prefix+field.TextName(), field, value, depth)
		return true
	})
	// A number that is zero is not sent, but it is a value like any other.
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); isPlainNumber(field) && !message.Has(field) {
			d.addField(prefix+field.TextName(), field, field.Default(), depth)
		}
	}
	if unknown := message.GetUnknown(); len(unknown) > 0 {
		d.write(prefix+"(fields outside the schema)", unknown)
	}
}

func isPlainNumber(field protoreflect.FieldDescriptor) bool {
	isText := field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind
	return !isText && !field.HasPresence() && field.Cardinality() != protoreflect.Repeated
}

func (d fieldDigests) addField(path string, field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) {
	switch {
	case field.IsList():
		for i := range value.List().Len() {
			d.addValue(path, field, value.List().Get(i), depth)
		}
	case field.IsMap():
		for _, key := range sortedKeys(value.Map()) {
			d.write(path, []byte(key.String()))
			d.addValue(path, field.MapValue(), value.Map().Get(key), depth)
		}
	default:
		d.addValue(path, field, value, depth)
	}
}

func sortedKeys(entries protoreflect.Map) []protoreflect.MapKey {
	var keys []protoreflect.MapKey
	entries.Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool {
		keys = append(keys, key)
		return true
	})
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
	return keys
}

func (d fieldDigests) addValue(path string, field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) {
	switch {
	case field.Kind() == protoreflect.BytesKind:
		d.write(path, value.Bytes())
	case field.Message() == nil:
		d.write(path, []byte(value.String()))
	case depth == maxDepth || isTime(field.Message()):
		// The message has just been decoded, so it can be encoded.
		wire, _ := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(value.Message().Interface())
		d.write(path, wire)
	default:
		d.write(path, nil)
		d.addMessage(path+".", value.Message(), depth+1)
	}
}

// isTime picks the messages whose seconds alone would pass for a steady value in a short round.
func isTime(message protoreflect.MessageDescriptor) bool {
	return message.FullName() == "google.protobuf.Timestamp" || message.FullName() == "google.protobuf.Duration"
}
