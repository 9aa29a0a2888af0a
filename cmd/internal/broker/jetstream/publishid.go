package jetstream

import (
	"context"
	"errors"
	"strconv"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

func (c *conn) LastPublishID(ctx context.Context, name, publisher string) (int64, error) {
	name = c.streamName(name)
	stream, err := c.js.Stream(ctx, name)
	var last *natsjs.RawStreamMsg
	if err == nil {
		last, err = stream.GetLastMsgForSubject(ctx, dataPrefix+name+"."+c.id(publisher))
	}
	switch {
	case errors.Is(err, natsjs.ErrStreamNotFound), errors.Is(err, natsjs.ErrMsgNotFound):
		return 0, nil
	case err != nil:
		return 0, toStatus(err)
	}
	id, _ := strconv.ParseInt(last.Header.Get(publishIDHeader), 10, 64) // Absent counts as 0.
	return id, nil
}
