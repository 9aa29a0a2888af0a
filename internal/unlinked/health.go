package unlinked

import (
	"context"
	"errors"
	"io"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Health is a grpc.health.v1 serving status.
type Health int64

// Serving is the only healthy status.
const Serving Health = 1

var healthNames = [...]string{"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"}

func (h Health) String() string {
	if h < 0 || h >= Health(len(healthNames)) {
		return strconv.FormatInt(int64(h), 10)
	}
	return healthNames[h]
}

// A HealthWatch is a call of grpc.health.v1.Health/Watch. Its messages have only
// a field 1, a string in the request and a number in the reply, so two types
// that grpc-go links anyway stand in for them.
type HealthWatch struct{ stream grpc.ClientStream }

// WatchHealth starts watching a service.
func WatchHealth(ctx context.Context, conn grpc.ClientConnInterface, service string) (HealthWatch, error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/grpc.health.v1.Health/Watch")
	if err != nil {
		return HealthWatch{}, err
	}
	// After io.EOF, Recv has the call's status.
	if err := stream.SendMsg(&anypb.Any{TypeUrl: service}); err != nil && !errors.Is(err, io.EOF) {
		return HealthWatch{}, err
	}
	return HealthWatch{stream}, stream.CloseSend()
}

// Recv waits for the next status.
func (w HealthWatch) Recv() (Health, error) {
	var reply durationpb.Duration
	err := w.stream.RecvMsg(&reply)
	return Health(reply.GetSeconds()), err
}
