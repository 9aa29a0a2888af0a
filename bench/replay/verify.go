package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // for --compression
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
)

const verifyTimeout = 30 * time.Second

// verify goes once through the workload with grpc-go's client, before anything
// is measured, and wants each of the expected replies exactly once.
func verify(load contestant.Load, work *workload) error {
	conn, err := grpc.NewClient(load.Address, grpc.WithTransportCredentials(grpcstack.Credentials(load.TLS)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), verifyTimeout)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", grpcstack.Authorization)
	var options []grpc.CallOption
	if *compression != "" {
		options = append(options, grpc.UseCompressor(*compression))
	}

	unseen := slices.Clone(work.replies)
	for i := range max(len(work.requests), len(work.replies)) {
		// A message with no fields is encoded as its unknown bytes.
		request := new(emptypb.Empty)
		request.ProtoReflect().SetUnknown(work.requests[i%len(work.requests)][prefixSize:])
		reply := work.replies[0].ProtoReflect().New().Interface()
		if err := conn.Invoke(ctx, work.path, request, reply, options...); err != nil {
			return err
		}
		at := slices.IndexFunc(unseen, func(want proto.Message) bool { return proto.Equal(reply, want) })
		if at < 0 {
			return errors.New("a reply is not among those expected")
		}
		if len(unseen) > 1 {
			unseen = slices.Delete(unseen, at, at+1)
		}
	}
	return nil
}
