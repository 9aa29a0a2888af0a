package client

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/faultyserver"
	"github.com/godwit/godwit/internal/test/fixture"
)

// upload is fixture.Echo as a streaming call, which takes another path.
func upload(ctx context.Context, echo echopb.EchoClient, opts ...grpc.CallOption) error {
	stream, err := echo.ClientStream(ctx, opts...)
	if err != nil {
		return err
	}
	if err := stream.Send(&echopb.Message{Text: "hello"}); err != nil && err != io.EOF {
		return err
	}
	_, err = stream.CloseAndRecv()
	return err
}

type callKind func(context.Context, echopb.EchoClient, ...grpc.CallOption) error

func bothPaths(t *testing.T, test func(*testing.T, callKind)) {
	t.Run("unary", func(t *testing.T) { test(t, fixture.Echo) })
	t.Run("stream", func(t *testing.T) { test(t, upload) })
}

func TestClientFacesFaults(t *testing.T) {
	bothPaths(t, func(t *testing.T, call callKind) {
		for _, fault := range faultyserver.Faults() {
			t.Run(fault.Name, func(t *testing.T) {
				server := faultyserver.Start(t, fault.Script)
				_, echo := fixture.Dial(t, server.Address)
				fixture.WantStatus(t, call(fixture.Context(t), echo), fault.Code, fault.Text)
				fixture.Equal(t, "requests", server.Requests(), 1)
			})
		}
	})
}

func TestClientRepeatsUnprocessedCallsOnce(t *testing.T) {
	bothPaths(t, func(t *testing.T, call callKind) {
		for _, refuse := range []func(*faultyserver.Reply){
			func(r *faultyserver.Reply) { r.Reset(http2.ErrCodeRefusedStream) },
			func(r *faultyserver.Reply) { r.GoAway(0, http2.ErrCodeNo, "") },
		} {
			server := faultyserver.Start(t, func(r *faultyserver.Reply) {
				if r.Request == 2 {
					r.Head().Message().OK()
				} else {
					refuse(r)
				}
			})
			_, echo := fixture.Dial(t, server.Address, godwit.WithDisableRetry())
			fixture.OK(t, call(fixture.Context(t), echo))
			fixture.WantStatus(t, call(fixture.Context(t), echo), codes.Unavailable, "")
			fixture.Equal(t, "requests", server.Requests(), 4)
		}
	})
}

// onceCodec encodes only once, as a proxy's codec that hands over its bytes.
type onceCodec struct{ asked int }

func (*onceCodec) Name() string                { return "proto" }
func (*onceCodec) Unmarshal([]byte, any) error { return nil }

func (c *onceCodec) Marshal(any) ([]byte, error) {
	if c.asked++; c.asked > 1 {
		return nil, errors.New("asked twice")
	}
	return []byte("request"), nil
}

type onceCodecV2 struct{ onceCodec }

func (*onceCodecV2) Unmarshal(mem.BufferSlice, any) error { return nil }

func (c *onceCodecV2) Marshal(message any) (mem.BufferSlice, error) {
	data, err := c.onceCodec.Marshal(message)
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func TestClientRepeatsALargeUnprocessedRequestInAnyCodec(t *testing.T) {
	for _, codec := range []grpc.CallOption{grpc.EmptyCallOption{}, grpc.ForceCodec(new(onceCodec)), grpc.ForceCodecV2(new(onceCodecV2))} {
		server := faultyserver.Start(t, func(r *faultyserver.Reply) {
			if r.Request == 1 {
				r.GoAway(0, http2.ErrCodeNo, "")
			} else {
				r.Head().Message().OK()
			}
		})
		_, echo := fixture.Dial(t, server.Address)
		_, err := echo.Unary(fixture.Context(t), &echopb.Message{Text: "hello"}, codec, grpc.MaxRetryRPCBufferSize(3))
		fixture.OK(t, err)
		fixture.Equal(t, "requests", server.Requests(), 2)
	}
}

func TestClientGivesUpOnSilence(t *testing.T) {
	bothPaths(t, func(t *testing.T, call callKind) {
		for _, script := range []func(*faultyserver.Reply){
			func(*faultyserver.Reply) {},
			func(r *faultyserver.Reply) { r.Head().Data(false, faultyserver.Hello[:7]) },
		} {
			_, echo := fixture.Dial(t, faultyserver.Start(t, script).Address,
				godwit.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{}],"timeout":"0.05s"}]}`))
			fixture.WantStatus(t, call(context.Background(), echo), codes.DeadlineExceeded, "")
		}
	})

	// The kernel accepts the connection, and nobody ever greets.
	_, echo := fixture.Dial(t, fixture.Listen(t).Addr().String(),
		godwit.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: 50 * time.Millisecond}))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "connection error")
}

func TestClientQuotesAnEndlessErrorPage(t *testing.T) {
	_, echo := fixture.Dial(t, faultyserver.Start(t, func(r *faultyserver.Reply) {
		r.Fields(false, ":status", "502", "content-type", "text/html").Data(false, "<html>")
	}).Address)
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "<html>")
}
