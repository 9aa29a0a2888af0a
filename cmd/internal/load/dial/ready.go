package dial

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

func awaitReady(ctx context.Context, c *config.Config, conn *godwit.ClientConn) error {
	if c.ConnectTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.ConnectTimeout)
		defer cancel()
	}
	for {
		state := conn.GetState()
		switch state {
		case connectivity.Ready:
			return nil
		case connectivity.Idle:
			conn.Connect()
		case connectivity.TransientFailure:
			// A client tells why it cannot connect only by failing a call,
			// which in this state does not leave the process.
			_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, new(grpc_health_v1.HealthCheckRequest))
			if status.Code(err) == codes.Unavailable {
				return cannotConnect(c, explain(c, status.Convert(err).Message()))
			}
		}
		if conn.WaitForStateChange(ctx, state) {
			continue
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return cannotConnect(c, explainSilence(c))
		}
		return ctx.Err()
	}
}
