package wire

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/faultyserver"
	"github.com/godwit/godwit/internal/test/fixture"
)

func TestClientDefaultMessageLimit(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols, godwit.Protocols(godwit.Lean), godwit.MaxRecvMsgSize(64<<20))
	for name, option := range map[string]godwit.DialOption{
		"gRPC": nil, "lean": godwit.WithLean(), "gRPC-Web": godwit.WithProtocol(godwit.GRPCWeb),
		"Connect": godwit.WithProtocol(godwit.Connect), "Twirp": godwit.WithProtocol(godwit.Twirp),
	} {
		t.Run(name, func(t *testing.T) {
			_, echo := fixture.Dial(t, address, option)
			for size, want := range map[int]codes.Code{messageLimit - 5: codes.OK, messageLimit - 4: codes.ResourceExhausted} {
				_, err := echo.Unary(fixture.Context(t), &echopb.Message{Payload: make([]byte, size)})
				fixture.WantStatus(t, err, want, "")
			}
		})
	}
}

func TestClientHeaderListLimit(t *testing.T) {
	for _, c := range []struct {
		size    int
		options []godwit.DialOption
		fits    bool
	}{
		{1<<20 - 1000, nil, true},
		{1 << 20, nil, false},
		{8 << 20, nil, false},
		{3000, []godwit.DialOption{godwit.WithMaxHeaderListSize(4096)}, true},
		{4096, []godwit.DialOption{godwit.WithMaxHeaderListSize(4096)}, false},
	} {
		backend := fixture.StartBackend(t, func(ctx context.Context, _ int64) error {
			return grpc.SetHeader(ctx, metadata.Pairs("filler", strings.Repeat("a", c.size)))
		})
		_, echo := fixture.Dial(t, backend.Address, c.options...)
		if err := fixture.Echo(fixture.Context(t), echo); c.fits {
			fixture.OK(t, err)
		} else {
			fixture.WantStatus(t, err, codes.Internal, "")
		}
	}

	// That server keeps to the limit that it was told. This one does not.
	_, echo := fixture.Dial(t, faultyserver.Start(t, func(r *faultyserver.Reply) {
		r.Head("filler", strings.Repeat("a", 8000)).Message().OK()
	}).Address, godwit.WithMaxHeaderListSize(4096))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Internal, "header list")
}

func TestClientInterimHeadLimit(t *testing.T) {
	for heads, want := range map[int]codes.Code{16: codes.OK, 17: codes.Internal, 10_000: codes.Internal} {
		_, echo := fixture.Dial(t, faultyserver.Start(t, func(r *faultyserver.Reply) {
			for range heads {
				r.Fields(false, ":status", "103")
			}
			r.Head().Message().OK()
		}).Address)
		fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), want, "")
	}
}

func TestClientReadsBodiesOnlyToTheirLimits(t *testing.T) {
	const opening = `{"code":"not_found","message":"`
	for name, c := range map[string]struct {
		status      int
		contentType string
		size        int64 // of the filling
		code        codes.Code
		text        string
	}{
		"error just below": {404, "application/json", int64(1<<20 - len(opening) - 2), codes.NotFound, "aaaa"},
		"error far above":  {503, "application/json", 1 << 30, codes.Unavailable, "1048576"},
		"page far above":   {502, "text/html", 1 << 30, codes.Unavailable, "aaaa"},
		"reply far above":  {200, "application/proto", 1 << 30, codes.ResourceExhausted, "4194304"},
	} {
		for transport, option := range map[string]godwit.DialOption{"HTTP 2": nil, "HTTP 1.1": godwit.WithHTTP1()} {
			t.Run(name+" over "+transport, func(t *testing.T) {
				filling, done := &endless{fill: 'a'}, make(chan struct{})
				address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					defer close(done)
					w.Header().Set("Content-Type", c.contentType)
					w.WriteHeader(c.status)
					_, _ = io.Copy(w, io.MultiReader(strings.NewReader(opening), io.LimitReader(filling, c.size), strings.NewReader(`"}`)))
				})})
				_, echo := fixture.Dial(t, address, godwit.WithProtocol(godwit.Connect), option)
				fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), c.code, c.text)
				fixture.Await(t, done, "the server to stop writing")
				filling.wantCutShort(t)
			})
		}
	}
}

func TestClientHTTP1SocketLimit(t *testing.T) {
	const limit = 1024
	bottleneck, server := startBottleneck(t, fixture.WebProtocols)
	_, echo := fixture.Dial(t, server.addr, godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1())
	var callers sync.WaitGroup
	for range 2 * limit {
		callers.Go(func() {
			if err := fixture.Echo(t.Context(), echo); err != nil {
				t.Error(err)
			}
		})
	}
	defer func() {
		close(bottleneck.turns)
		callers.Wait()
		fixture.Equal(t, "sockets", server.Snapshot().TotalConnections, limit)
	}()
	fixture.Until(t, "a call on every socket", func() bool { return bottleneck.entered.Load() >= limit })
}

func TestClientHTTP1HeaderLimit(t *testing.T) {
	for size, fits := range map[int]bool{1<<20 - 1000: true, 1 << 20: false, 16 << 20: false} {
		address := fixture.ServeNetHTTP(t, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/proto")
			w.Header().Set("Filler", strings.Repeat("a", size))
		})})
		_, echo := fixture.Dial(t, address, godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1())
		if _, err := echo.Unary(fixture.Context(t), &echopb.Message{}); fits {
			fixture.OK(t, err)
		} else {
			fixture.WantStatus(t, err, codes.Unavailable, "1048576")
		}
	}
}
