package call

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/quota"
)

var (
	errOverloaded = status.Error(codes.Unavailable, "the server is overloaded; try again")
	// The handler has done its work, so this does not invite a retry.
	errReplyDropped = status.Error(codes.ResourceExhausted, "the server is overloaded, and has dropped a large reply")
)

// account returns nil on a server without limits.
func (c *serverCall) account() *quota.Account {
	if !c.limited {
		return nil
	}
	return c.stream.Account()
}

// admit reports whether the server-wide limits let the call run.
func (c *serverCall) admit() bool {
	if !c.limited {
		return true
	}
	if isHealthCheck(c.name) {
		return c.account().AdmitCheck()
	}
	return c.account().Admit()
}

// shed counts a call that the limits have ended with err, and returns err.
func (c *serverCall) shed(err error) error {
	c.server.shed.Add(1)
	return err
}
