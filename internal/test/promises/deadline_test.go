package promises

import (
	"context"
	"errors"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// timeout is long enough for a call to reach its handler on a busy machine.
const timeout = 2 * time.Second

func TestDeadlineEndsACallWhoseHandlerIgnoresIt(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		gate := newGate(t)
		s := newSite(t, r, gate.hold)
		conn := s.connect()
		var calls []*call
		for _, m := range r.methods() {
			calls = append(calls, s.start(conn, m, held, timeout))
		}
		for _, c := range calls {
			s.want("the held call", c.finish(), codes.DeadlineExceeded)
		}
		if s.returned.Load() > 0 && s.started.Load() == int64(len(calls)) {
			t.Fatal("a handler has passed the gate")
		}
		for range calls {
			s.want("a later call on the connection", s.empty(conn, unary), codes.OK)
		}

		// A graceful stop still waits for those handlers.
		time.AfterFunc(100*time.Millisecond, gate.open)
		s.stopsGracefully()
		if started, returned := s.started.Load(), s.returned.Load(); returned < started {
			t.Errorf("the stop returned with %d handlers running", started-returned)
		}
	})
}

func TestDeadlineEndsAReplyThatIsNotTaken(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil, godwit.MaxBufferedBytes(1<<30))
		conn := s.connect()
		for _, m := range r.methods() {
			s.start(conn, m, &echopb.Message{Count: bigReply, Text: "endless"}, timeout)
		}
		s.await("the replies to be counted", func() bool { return s.buffered() >= bigReply })
		s.await("the replies to be dropped", func() bool { return s.buffered() == 0 })
		s.stopsGracefully()
	})
}

func TestDeadlineEndsARequestThatIsNotFinished(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil)
		c := s.start(halfSender{s.connect()}, unary, &echopb.Message{Payload: zeros[:1000]}, 100*time.Millisecond)
		s.want("the call", c.finish(), codes.DeadlineExceeded)
	})
}

// watchers counts the goroutines that package context starts for parents that it does not know.
func watchers() int {
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 2)
	return strings.Count(stacks.String(), "created by context.(*cancelCtx).propagateCancel")
}

func TestContextsDerivedBehindAValueStartNoGoroutine(t *testing.T) {
	type key struct{}
	eachRoute(t, func(t *testing.T, r route) {
		type observation struct {
			watchers   int
			err, cause error
		}
		seen := make(chan observation, 1)
		s := newSite(t, r, func(ctx context.Context, _ *echopb.Message) error {
			child, cancel := context.WithCancel(context.WithValue(ctx, key{}, 1))
			defer cancel()
			n := watchers()
			<-child.Done()
			seen <- observation{n, child.Err(), context.Cause(ctx)}
			return child.Err()
		})
		s.want("the call", s.start(s.connect(), unary, held, timeout).finish(), codes.DeadlineExceeded)
		s.await("the handler", func() bool { return len(seen) > 0 })
		if got := <-seen; got.watchers > 0 || !errors.Is(got.err, context.DeadlineExceeded) || got.cause != got.err { //nolint:errorlint // They are the same value.
			t.Errorf("%d goroutines watch contexts, and the child ended with %v because of %v", got.watchers, got.err, got.cause)
		}
	}, func(r route) bool { return r.adopted })
}
