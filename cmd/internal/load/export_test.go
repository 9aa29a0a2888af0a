package load

import (
	"context"
	"time"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

// PrepareOn is Prepare with a connection that the caller has made. The test
// can run on a fake clock if that connection can.
func PrepareOn(ctx context.Context, c config.Config, conn *godwit.ClientConn) (*Test, error) {
	t := newTest(c, Env{})
	t.target.conns = []*godwit.ClientConn{conn}
	t.runner.Sleep = time.Sleep
	return t, t.prepare(ctx)
}
