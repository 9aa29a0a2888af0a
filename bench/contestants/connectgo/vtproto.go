//go:build vtproto

package main

import (
	"bytes"
	"context"
	"io"
	"sync"

	"connectrpc.com/connect/v2/connecthttp"

	"github.com/godwit/godwit/cmd/bench/internal/encoding"
)

type vtCodec struct{}

func init() { codecOptions = []connecthttp.Option{connecthttp.WithCodecs(vtCodec{})} }

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (vtCodec) Name() string { return "proto" }

func (vtCodec) MarshalWrite(_ context.Context, dst io.Writer, message any) error {
	var spare []byte
	if buffer, ok := dst.(interface{ AvailableBuffer() []byte }); ok {
		spare = buffer.AvailableBuffer()
	}
	data, err := encoding.MarshalAppend(spare, message)
	if err != nil {
		return err
	}
	_, err = dst.Write(data)
	return err
}

func (vtCodec) UnmarshalRead(_ context.Context, src io.Reader, message any) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(src); err != nil {
		return err
	}
	return encoding.Unmarshal(buffer.Bytes(), message)
}
