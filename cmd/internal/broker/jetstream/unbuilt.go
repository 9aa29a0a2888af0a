package jetstream

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

var errUnbuilt = status.Error(codes.Unimplemented, "this provider cannot park messages yet")

func (s *subscription) Release(context.Context) error {
	s.Close()
	return nil
}

func (*delivery) Park(context.Context, string) error { return errUnbuilt }

func (*conn) Parked(context.Context, string, func(provider.ParkedMessage) error) error {
	return errUnbuilt
}

func (*conn) Replay(context.Context, string, []string) (int, error) { return 0, errUnbuilt }
