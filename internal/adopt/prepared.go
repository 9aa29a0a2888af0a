package adopt

import (
	"context"
	"reflect"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// IsPreparationKey reports whether grpc.PreparedMsg is asking how a stream encodes.
func IsPreparationKey(key any) bool { return rpcInfoKey.is(key) }

// Preparation returns the answer to that, or nil if its layout is unknown, which
// makes PreparedMsg.Encode fail. It names no compressor, since the stream
// compresses what it is sent.
func Preparation(key any, codec encoding.CodecV2) any {
	attempt := Stock().attempt
	if attempt == nil || !knowsPreparedMsg() {
		return nil
	}
	specimen := reflect.TypeOf(attempt.Value(key))
	if specimen == nil || specimen.Kind() != reflect.Pointer {
		return nil
	}
	info := reflect.New(specimen.Elem())
	field := open(info).inner("preloaderInfo").field("codec")
	if !field.IsValid() || !reflect.TypeOf(codec).AssignableTo(field.Type()) {
		return nil
	}
	field.Set(reflect.ValueOf(codec))
	return info.Interface()
}

// WithPreparation returns a context that gives that answer.
func WithPreparation(parent context.Context, codec encoding.CodecV2) context.Context {
	return &preparationContext{parent, codec}
}

type preparationContext struct {
	context.Context
	codec encoding.CodecV2
}

func (c *preparationContext) Value(key any) any {
	if IsPreparationKey(key) {
		return Preparation(key, c.codec)
	}
	return c.Context.Value(key)
}

var knowsPreparedMsg = sync.OnceValue(func() bool {
	_, err := PreparedBytes(new(grpc.PreparedMsg))
	return err == nil
})

// PreparedBytes returns a prepared message before any compression. They remain the message's.
func PreparedBytes(message *grpc.PreparedMsg) (mem.BufferSlice, error) {
	f := open(reflect.ValueOf(message))
	data := *at[mem.BufferSlice](f, "encodedData")
	return data, f.err
}
