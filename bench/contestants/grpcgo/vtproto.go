//go:build vtproto

package main

import (
	grpcencoding "google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/cmd/bench/internal/encoding"
)

// vtCodec uses grpc-go's buffer pool as the stock codec does. The codec that
// vtprotobuf ships predates the pool and would cost grpc-go an allocation.
type vtCodec struct{}

func init() { grpcencoding.RegisterCodecV2(vtCodec{}) }

func (vtCodec) Name() string { return "proto" }

func (vtCodec) Marshal(message any) (mem.BufferSlice, error) {
	m := message.(encoding.Message)
	size := m.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) {
		data := make(mem.SliceBuffer, size)
		_, err := m.MarshalToSizedBufferVT(data)
		return mem.BufferSlice{data}, err
	}
	pool := mem.DefaultBufferPool()
	data := pool.Get(size)
	_, err := m.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, pool)}, err
}

func (vtCodec) Unmarshal(data mem.BufferSlice, message any) error {
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return encoding.Unmarshal(buffer.ReadOnlyData(), message)
}
