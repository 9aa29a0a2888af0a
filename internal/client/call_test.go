package client

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/stream"
)

func TestResetPastTheDeadlineIsATimeout(t *testing.T) {
	for left, want := range map[time.Duration]codes.Code{time.Hour: codes.Internal, -time.Second: codes.DeadlineExceeded} {
		ctx, cancel := context.WithTimeout(t.Context(), left)
		c := &call{ctx: ctx}
		if err := c.statusOf(&stream.ResetError{Code: stream.InternalError, Remote: true}); status.Code(err) != want {
			t.Errorf("with %v left: got %v, want %v", left, err, want)
		}
		cancel()
	}
}
