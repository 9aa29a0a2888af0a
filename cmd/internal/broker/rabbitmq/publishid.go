package rabbitmq

import (
	"context"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
)

func (c *conn) LastPublishID(ctx context.Context, name, publisher string) (int64, error) {
	// The question may outlive this call, so it shares no variable with it.
	answer := make(chan int64, 1)
	err := c.streams.query(ctx, func(env *stream.Environment) error {
		id, err := env.QuerySequence(publisher, name)
		answer <- id
		return err
	})
	if err != nil {
		return 0, err
	}
	return <-answer, nil
}
