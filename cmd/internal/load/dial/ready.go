package dial

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
				return fmt.Errorf("cannot connect to %s: %s", c.Host, explain(c, status.Convert(err).Message()))
			}
		}
		if conn.WaitForStateChange(ctx, state) {
			continue
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("cannot connect to %s: no answer within the connect-timeout of %s", c.Host, c.ConnectTimeout)
		}
		return ctx.Err()
	}
}

// explain turns a client's nested connection error into its cause and remedy.
// The client passes on only the text of the errors beneath it.
func explain(c *config.Config, message string) string {
	has := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(message, part) {
				return true
			}
		}
		return false
	}
	cause := message
	if _, inner, ok := strings.Cut(message, `desc = "`); ok {
		cause = strings.NewReplacer(`\"`, `"`, "transport: ", "", "Error while dialing: ", "", "authentication handshake failed: ", "").Replace(strings.TrimSuffix(inner, `"`))
	}
	cause = strings.Join(strings.Fields(cause), " ")
	switch {
	case has("connection refused"):
		return "connection refused; is the server running on that port?"
	case has("produced zero addresses", "no such host"):
		return "the name does not resolve"
	case has("does not look like a TLS handshake"):
		return "the server does not speak TLS; add --insecure for plaintext"
	case has("unknown authority"):
		return "its certificate is not signed by a trusted authority; give the roots with --cacert, or skip the check with --skipTLS"
	case has("certificate is valid for", "IP SANs", "not valid for any names"):
		return cause + "; give the expected name with --cname"
	case has("certificate required", "bad certificate"):
		return cause + "; the server wants a client certificate that it trusts (--cert and --key)"
	case has("Error while dialing", "x509", "remote error"):
		return cause
	case has("HTTP/1.1 header"):
		return "the server speaks only HTTP/1.1; use --http 1.1 with --protocol grpc-web, connect or twirp"
	case c.Insecure:
		return "the server may expect TLS (leave out --insecure) or another protocol: " + cause
	case has("handshake failed"):
		return "the TLS handshake failed; if the server is plaintext, add --insecure: " + cause
	}
	return cause
}
