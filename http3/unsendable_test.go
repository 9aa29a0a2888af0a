package http3_test

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo/echopb"
)

type token string

func (t token) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"token": string(t)}, nil
}

func (token) RequireTransportSecurity() bool { return true }

func TestARequestThatCannotBeWrittenFailsWithItsCause(t *testing.T) {
	f := start(t)
	config := f.id.Client()
	config.ServerName = "localhost"
	for cause, option := range map[string]godwit.DialOption{
		"authority": godwit.WithAuthority("localhost:1/path"),
		"token":     godwit.WithPerRPCCredentials(token("read from a file\n")),
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			conn, err := godwit.NewClient(f.address, option, http3.WithTransport(config))
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			client := echopb.NewEchoClient(conn)

			_, unaryErr := client.Unary(patient(t), &echopb.Message{})
			bidi, streamErr := client.Bidi(patient(t))
			if streamErr == nil {
				_, streamErr = bidi.Recv()
			}
			for _, err := range []error{unaryErr, streamErr} {
				if status.Code(err) != codes.Internal || !strings.Contains(strings.ToLower(err.Error()), cause) {
					t.Errorf("got %v, want Internal and a mention of %s", err, cause)
				}
			}
			if got := conn.Snapshot().TotalConnections; got != 1 {
				t.Errorf("the client made %d connections, want 1", got)
			}
		})
	}
}
