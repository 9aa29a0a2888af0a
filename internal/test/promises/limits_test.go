package promises

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// stallTime is longer than a call may stand still at a limit.
const stallTime = 1200 * time.Millisecond

// stalls are the ways in which a client can leave the server holding bigReply bytes.
var stalls = map[string]func(*site, stream.ClientConn) *call{
	"unread reply": func(s *site, conn stream.ClientConn) *call {
		return s.start(conn, unary, &echopb.Message{Count: bigReply}, 0)
	},
	"unfinished request": func(s *site, conn stream.ClientConn) *call {
		return s.start(halfSender{conn}, unary, &echopb.Message{Payload: zeros[:bigReply*15/16]}, 0)
	},
}

// stall starts n such calls, one after the other.
func (s *site) stall(n int, how func(*site, stream.ClientConn) *call) {
	conn := s.connect()
	for range n {
		before := s.buffered()
		how(s, conn)
		s.await("a stalled call to be counted", func() bool { return s.buffered() >= before+bigReply*9/10 })
	}
}

// settle waits until the bytes that the server holds have stood still for stallTime.
func (s *site) settle() {
	for last := int64(-1); last != s.buffered(); time.Sleep(stallTime) {
		last = s.buffered()
	}
}

func TestStalledCallsHoldPlacesUntilAnotherClientNeedsThem(t *testing.T) {
	for name, how := range stalls {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, r route) {
				s := newSite(t, r, nil, godwit.MaxActiveCalls(2), godwit.MaxBufferedBytes(1<<30))
				s.stall(2, how)
				s.settle()
				if evicted := s.server.Snapshot().EvictedCalls; evicted > 0 {
					t.Fatalf("%d calls were ended with nobody waiting", evicted)
				}
				other := s.connect()
				s.await("another client to be served", func() bool { return s.empty(other, unary) == nil })
				if evicted := s.server.Snapshot().EvictedCalls; evicted != 1 {
					t.Errorf("%d calls were ended to make room for one", evicted)
				}
			})
		})
	}
}

func TestStalledCallsAreEndedAboveTheLimitOnBytes(t *testing.T) {
	const limit = 2*bigReply + bigReply/2
	for name, how := range stalls {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, func(t *testing.T, r route) {
				s := newSite(t, r, nil, godwit.MaxBufferedBytes(limit))
				s.stall(2, how)
				s.settle()
				// A reply may be counted whole while the socket still takes pieces of it, which is progress.
				time.Sleep(stallTime)
				// This passes the limit, and must not be the one to suffer for it.
				big := &echopb.Message{Payload: zeros[:bigReply], Count: bigReply}
				c := s.start(s.connect(), unary, big, 0)
				s.await("a stalled call to be ended", func() bool { return s.server.Snapshot().EvictedCalls > 0 })
				s.want("another client's large call", c.finish(), codes.OK)
				if now := s.server.Snapshot(); now.ShedCalls != now.EvictedCalls {
					t.Errorf("%d calls were shed, and %d of them had stalled", now.ShedCalls, now.EvictedCalls)
				}
			})
		})
	}
}

// Over HTTP/1.1 they wait in the kernel.
func TestMessagesThatAHandlerLeavesUnreadAreCounted(t *testing.T) {
	const messages, size, limit = 20, 10_000, 300_000
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil, godwit.MaxBufferedBytes(limit))
		conn := s.connect()
		message := &echopb.Message{Payload: zeros[:size]}
		data, err := proto.Marshal(message)
		if err != nil {
			t.Fatal(err)
		}
		upload := func() {
			c := s.start(conn, clientStream, message, 0)
			for range messages {
				_ = c.Send(protocol.Part{Message: buffer.From(data)}) // The counts tell.
			}
		}
		upload()
		s.await("the messages to be counted", func() bool { return s.started.Load() == 1 && s.buffered() >= messages*size })
		s.settle()
		upload()
		s.await("the first call to be ended", func() bool { return s.server.Snapshot().EvictedCalls == 1 && s.returned.Load() == 1 })
	}, route.streams, func(r route) bool { return !r.http1 })
}

func TestRepliesThatComeTogetherCannotPassTwiceTheLimit(t *testing.T) {
	const calls, limit = 8, bigReply
	eachRoute(t, func(t *testing.T, r route) {
		turns := make(chan struct{})
		s := newSite(t, r, func(ctx context.Context, _ *echopb.Message) error {
			select {
			case <-turns:
			case <-ctx.Done():
			}
			return nil
		}, godwit.MaxBufferedBytes(limit))
		conn := s.connect()
		for range calls {
			s.start(conn, unary, &echopb.Message{Count: bigReply}, 0)
		}
		s.await("the handlers", func() bool { return s.started.Load() == calls })
		for i := range int64(calls) {
			turns <- struct{}{}
			s.await("the reply to be held or dropped", func() bool {
				now := s.server.Snapshot()
				return now.BufferedBytes/(bigReply*9/10)+int64(now.ShedCalls) > i
			})
			if n := s.buffered(); n > 2*limit+bigReply+clientWindow {
				t.Fatalf("%d bytes are held", n)
			}
		}
		s.await("the stalled calls to end with no newcomer", func() bool { return s.buffered() <= limit })
	})
}

func TestBusyHandlersAreNotEndedAndHealthChecksAreAnswered(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		gate := newGate(t)
		s := newSite(t, r, gate.hold, godwit.MaxActiveCalls(1))
		busy := s.start(s.connect(), unary, held, 0)
		s.await("the handler", func() bool { return s.started.Load() == 1 })
		time.Sleep(stallTime)
		other := s.connect()
		s.want("a newcomer", s.empty(other, unary), codes.Unavailable)
		s.want("a health check", s.empty(other, healthCheck), codes.OK)
		gate.open()
		s.want("the busy call", busy.finish(), codes.OK)
		// A client that has seen its call end must find the place free.
		for range 20 {
			s.want("the next call", s.empty(other, unary), codes.OK)
		}
	})
}

func TestQuietStreamKeepsItsPlace(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil, godwit.MaxActiveCalls(1), godwit.MaxBufferedBytes(1<<30))
		s.start(s.connect(), clientStream, &echopb.Message{Text: "endless"}, 0)
		s.await("the first message", func() bool { return s.started.Load() == 1 })
		time.Sleep(stallTime)
		s.want("a newcomer", s.empty(s.connect(), unary), codes.Unavailable)
	}, route.streams)
}

func TestForcedStopEndsABlockedWrite(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		s := newSite(t, r, nil, godwit.MaxBufferedBytes(1<<30))
		conn := s.connect()
		for _, m := range r.methods() {
			s.start(conn, m, &echopb.Message{Count: bigReply, Text: "endless"}, 0)
		}
		calls := int64(len(r.methods()))
		s.await("the replies to be counted", func() bool { return s.buffered() >= calls*bigReply })
		s.server.Stop()
		s.await("the calls to end", func() bool { return s.buffered() == 0 && s.returned.Load() == calls })
	})
}
