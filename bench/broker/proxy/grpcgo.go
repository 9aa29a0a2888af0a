package main

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/cmd/internal/broker/daemon"
)

// grpcGo leaves out /metrics, since sharing the port would cost grpc-go CPU.
func grpcGo(config daemon.ServerConfig, options ...grpc.ServerOption) *grpc.Server {
	options = append(options, grpc.KeepaliveParams(config.Keepalive), grpc.KeepaliveEnforcementPolicy(config.EnforcementPolicy))
	options = append(options, grpc.MaxRecvMsgSize(config.MaxRequestBytes))
	if config.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config.TLS)))
	}
	if config.Unary != nil {
		options = append(options, grpc.UnaryInterceptor(config.Unary), grpc.StreamInterceptor(config.Stream))
	}
	return grpc.NewServer(options...)
}

// tunedGRPCGo has the other suites' tuning, and also uses the messages'
// vtprotobuf methods, which Godwit finds by itself.
func tunedGRPCGo(config daemon.ServerConfig) daemon.Server {
	return grpcGo(config, grpc.NumStreamWorkers(256), grpc.StaticStreamWindowSize(4<<20), grpc.StaticConnWindowSize(16<<20),
		grpc.ForceServerCodecV2(vtCodec{encoding.GetCodecV2(proto.Name)}))
}

type vtMessage interface {
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

// vtCodec leaves health checks and reflection to the stock codec. Replies here
// are too small for grpc-go's buffer pool.
type vtCodec struct{ encoding.CodecV2 }

func (c vtCodec) Marshal(message any) (mem.BufferSlice, error) {
	m, ok := message.(vtMessage)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	data, err := m.MarshalVT()
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (c vtCodec) Unmarshal(data mem.BufferSlice, message any) error {
	m, ok := message.(vtMessage)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	return m.UnmarshalVT(buffer.ReadOnlyData())
}
