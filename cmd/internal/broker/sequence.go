package broker

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// These bound what one client can make the proxy remember, to about 4 MiB.
const (
	maxSequences = 256
	maxGaps      = 1024
)

// A sequence follows the publish_ids of one publisher name on one stream.
//
// A broker remembers only the highest id, and discards whatever is not above it.
// Concurrent calls overtake each other, so a lower id may be no repeat at all.
// A sequence notes the ids that its client's messages jumped over, and has such a
// latecomer stored after all, once.
type sequence struct {
	// users counts the appends that hold or await the turn. sequences.mu guards it.
	users int

	// turn is held for the whole of an append, and guards the other fields.
	turn turn
	// next is the id after the last that was stored here, or 0 if that is unknown.
	next int64
	// gaps are the ids that were jumped over, in rising order.
	gaps []gap
}

// A gap is the ids from first to last, both included.
type gap struct{ first, last int64 }

func (s *sequence) append(ctx context.Context, conn provider.BrokerConn, message *arkepb.Message) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	id := message.GetPublishId()
	last := id - 1
	if id != s.next {
		var err error
		last, err = conn.LastPublishID(ctx, message.GetAddress().GetName(), message.GetPublisherName())
		// Append has better words for a stream that is missing.
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
	}
	if id <= last {
		return s.appendLate(ctx, conn, message)
	}

	// The gap is noted first, since an append that fails may still be stored.
	s.jump(last, id)
	s.next = 0
	if err := conn.Append(ctx, message); err != nil {
		return err
	}
	s.next = id + 1
	return nil
}

// appendLate stores a message that was overtaken, and passes over a repeat.
func (s *sequence) appendLate(ctx context.Context, conn provider.BrokerConn, message *arkepb.Message) error {
	id := message.GetPublishId()
	i := slices.IndexFunc(s.gaps, func(g gap) bool { return g.first <= id && id <= g.last })
	if i < 0 {
		return nil
	}
	message.PublishId = 0
	if err := conn.Append(ctx, message); err != nil {
		return err
	}
	filled := s.gaps[i]
	s.gaps = slices.Replace(s.gaps, i, i+1, gap{filled.first, id - 1}, gap{id + 1, filled.last})
	s.tidy()
	return nil
}

// jump notes that id follows last, which is the highest that the broker has.
func (s *sequence) jump(last, id int64) {
	for i := range s.gaps {
		s.gaps[i].last = min(s.gaps[i].last, last)
	}
	s.gaps = append(s.gaps, gap{last + 1, id - 1})
	s.tidy()
}

// tidy drops the gaps that are empty, and the oldest of too many.
func (s *sequence) tidy() {
	s.gaps = slices.DeleteFunc(s.gaps, func(g gap) bool { return g.first > g.last })
	s.gaps = slices.Delete(s.gaps, 0, max(len(s.gaps)-maxGaps, 0))
}

type sequenceKey struct{ stream, publisher string }

// sequences are those of one session. The zero value is ready for use.
type sequences struct {
	mu  sync.Mutex
	all map[sequenceKey]*sequence
}

// append writes a message that has a publish_id to its stream.
func (s *sequences) append(ctx context.Context, conn provider.BrokerConn, message *arkepb.Message) error {
	borrowed := s.borrow(sequenceKey{message.GetAddress().GetName(), message.GetPublisherName()})
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		borrowed.users--
	}()
	return borrowed.append(ctx, conn, message)
}

func (s *sequences) borrow(key sequenceKey) *sequence {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = make(map[sequenceKey]*sequence)
	}
	if s.all[key] == nil {
		s.makeRoomLocked()
		s.all[key] = &sequence{turn: newTurn()}
	}
	s.all[key].users++
	return s.all[key]
}

func (s *sequences) makeRoomLocked() {
	for key, other := range s.all {
		if len(s.all) < maxSequences {
			return
		}
		if other.users == 0 {
			delete(s.all, key)
		}
	}
}
