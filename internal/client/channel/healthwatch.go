package channel

import (
	"context"
	"errors"
	"io"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A servingStatus is a value of grpc.health.v1's enum.
type servingStatus int32

// serving is the only healthy status.
const serving servingStatus = 1

func (s servingStatus) String() string {
	names := [...]string{"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"}
	if s < 0 || int(s) >= len(names) {
		return strconv.Itoa(int(s))
	}
	return names[s]
}

// A healthWatch is a call of grpc.health.v1.Health/Watch. Two of protobuf's wrappers
// stand in for its messages, which they match on the wire. grpc-go does not link the
// generated package either: that would make a program which has generated its own copy
// of health.proto panic as it starts.
type healthWatch struct{ stream grpc.ClientStream }

func startHealthWatch(ctx context.Context, conn grpc.ClientConnInterface, service string) (healthWatch, error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/grpc.health.v1.Health/Watch")
	if err != nil {
		return healthWatch{}, err
	}
	// After io.EOF, next has the call's status.
	if err := stream.SendMsg(wrapperspb.String(service)); err != nil && !errors.Is(err, io.EOF) {
		return healthWatch{}, err
	}
	return healthWatch{stream}, stream.CloseSend()
}

// next waits for the next status.
func (w healthWatch) next() (servingStatus, error) {
	var reply wrapperspb.Int32Value
	err := w.stream.RecvMsg(&reply)
	return servingStatus(reply.GetValue()), err
}
