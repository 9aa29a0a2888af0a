package promises

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestGracefulStopFinishesCallsAndTheirUnreadReplies(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, func(ctx context.Context, _ *echopb.Message) error {
			<-godwit.Draining(ctx)
			return nil
		})
		conn := s.connect()
		var calls []*call
		for _, m := range r.methods() {
			calls = append(calls, s.start(conn, m, &echopb.Message{Count: bigReply}, 0))
		}
		s.await("the handlers", func() bool { return s.started.Load() == int64(len(calls)) })
		var stopping sync.WaitGroup
		defer stopping.Wait()
		stopping.Go(s.stopsGracefully)
		time.Sleep(stallTime)
		for _, c := range calls {
			s.want("a call under way", c.finish(), codes.OK)
		}
		conn.Drain()
	})
}

func TestHealthWatchDoesNotHoldAStop(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil)
		conn := s.connect()
		watch := s.start(conn, healthWatch, new(echopb.Message), 0)
		if _, err := watch.next(); err != nil {
			t.Fatal(err)
		}
		var stopping sync.WaitGroup
		defer stopping.Wait()
		stopping.Go(s.stopsGracefully)
		s.want("the watch", watch.finish(), codes.Unavailable)
		conn.Drain()
	}, route.streams)
}

func TestLongErrorKeepsItsCodeAndItsSmallTrailers(t *testing.T) {
	// The text is more than a client takes in a head or a body, and the bulk in a head.
	text, trailer := strings.Repeat("é", 1_000_000), metadata.Pairs("bulk", strings.Repeat("x", 1<<20), "id", "7")
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, func(ctx context.Context, _ *echopb.Message) error {
			_ = grpc.SetTrailer(ctx, trailer) // The client checks.
			return status.Error(codes.InvalidArgument, text)
		})
		conn := s.connect()
		for _, m := range r.methods() {
			c := s.start(conn, m, held, 0)
			err := c.finish()
			s.want("the call", err, codes.InvalidArgument)
			got := strings.TrimSuffix(status.Convert(err).Message(), "...")
			if id := c.Trailer().Get("id"); len(got) < 1000 || !strings.HasPrefix(text, got) || len(id) != 1 {
				t.Errorf("got %d bytes of text that end in %q, and the id %q", len(got), got[max(len(got)-9, 0):], id)
			}
		}
	})
}
