// Package codec turns messages into bytes and back, and compresses them. It
// chooses between the built-in codecs and those registered with grpc-go, and
// knows nothing of framing.
package codec

import (
	"reflect"

	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/proto" // so that a replacement can be told from the stock codec
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/internal/buffer"
)

// A Codec encodes and decodes messages. It is safe for concurrent use.
type Codec interface {
	Name() string
	// Marshal returns a buffer with buffer.Headroom, which the caller owns.
	Marshal(message any) (*buffer.Buf, error)
	// Unmarshal replaces the message's contents. It does not keep data.
	Unmarshal(data []byte, message any) error
}

// Lookup is Registered, with the built-in JSON unless the user registered another.
func Lookup(name string) Codec {
	c := Registered(name)
	if c == nil && name == "json" {
		return JSON
	}
	return c
}

// Registered returns grpc-go's codec for a content subtype ("" means "proto"), or
// nil. Look a codec up once and keep it: the registry may only change during
// initialisation.
func Registered(name string) Codec {
	if name == "" {
		name = "proto"
	}
	if c := encoding.GetCodec(name); c != nil {
		return FromV1(c)
	}
	if c := encoding.GetCodecV2(name); c != nil {
		return FromV2(c)
	}
	return nil
}

// FromV1 adapts a user's codec.
func FromV1(c encoding.Codec) Codec { return userV1{c} }

// FromV2 adapts a user's codec. grpc-go's own protobuf codec becomes Proto.
func FromV2(c encoding.CodecV2) Codec {
	if t := reflect.TypeOf(c); t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "google.golang.org/grpc/encoding/proto" {
		return Proto
	}
	return userV2{c}
}

type userV1 struct{ codec encoding.Codec }

func (c userV1) Name() string { return c.codec.Name() }

func (c userV1) Marshal(message any) (*buffer.Buf, error) {
	data, err := c.codec.Marshal(message)
	if err != nil {
		return nil, err
	}
	return buffer.From(data), nil
}

func (c userV1) Unmarshal(data []byte, message any) error {
	// The codec may keep what it is given, as proxies' codecs do.
	return c.codec.Unmarshal(append([]byte{}, data...), message)
}

type userV2 struct{ codec encoding.CodecV2 }

func (c userV2) Name() string { return c.codec.Name() }

func (c userV2) Marshal(message any) (*buffer.Buf, error) {
	data, err := c.codec.Marshal(message)
	if err != nil {
		return nil, err
	}
	defer data.Free()
	return gather(data), nil
}

func gather(data mem.BufferSlice) *buffer.Buf {
	size := data.Len()
	out := buffer.Get(size)
	data.CopyTo(out.Extend(size))
	return out
}

func (c userV2) Unmarshal(data []byte, message any) error {
	// The codec may take a reference, so it gets counted memory of its own.
	counted := mem.BufferSlice{mem.Copy(data, mem.DefaultBufferPool())}
	defer counted.Free()
	return c.codec.Unmarshal(counted, message)
}
