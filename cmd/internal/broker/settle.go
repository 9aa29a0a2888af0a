package broker

import (
	"context"
	"maps"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// settleLimit bounds the broker's part in a nack or in storing an offset.
var settleLimit = &provider.TimeLimit{Time: 30 * time.Second, Task: "answer"}

// outcome is what a client decided about a delivery. Its text is a metric label.
type outcome string

const (
	acked    outcome = "ack"
	rejected outcome = "reject"
	retried  outcome = "retry"
)

// A settleFunc carries out the outcome. The delay applies to retried.
type settleFunc func(ctx context.Context, outcome outcome, delaySeconds int32) error

type unsettled struct {
	call   *consumeCall
	settle settleFunc
}

// remember gives a delivery its uuid.
func (s *session) remember(call *consumeCall, settle settleFunc) string {
	id := uuid.NewString()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsettled[id] = unsettled{call: call, settle: settle}
	return id
}

// forget drops a call's deliveries once the broker has them back.
func (s *session) forget(call *consumeCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.unsettled, func(_ string, u unsettled) bool { return u.call == call })
}

// settle carries out an ack and passes its answer to reply. The delivery is
// written off only after that, so a draining call that is owed nothing has every
// answer in hand.
func (s *session) settle(ack *arkepb.MessageConsumed, reply func(*arkepb.ConsumeResponse)) {
	delivery, err := s.claim(ack.GetUuid())
	if err == nil {
		defer delivery.call.writeOff()
		err = s.apply(delivery, ack)
	}
	response := &arkepb.MessageConsumedResponse{Uuid: ack.GetUuid(), Success: err == nil, Error: wireError(err)}
	reply(&arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_ConsumedResponse{ConsumedResponse: response}})
}

// claim takes a delivery out of those that are unsettled.
func (s *session) claim(id string) (unsettled, error) {
	if s.ctx.Err() != nil {
		return unsettled{}, s.ended()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delivery, ok := s.unsettled[id]
	if !ok {
		return unsettled{}, status.Error(codes.NotFound, "No message with uuid "+id)
	}
	delete(s.unsettled, id)
	return delivery, nil
}

func (s *session) apply(delivery unsettled, ack *arkepb.MessageConsumed) error {
	outcome := acked
	if ack.GetNack() {
		outcome = rejected
		if ack.GetRequeueDelay() > 0 {
			outcome = retried
		}
	}
	err := delivery.settle(s.ctx, outcome, ack.GetRequeueDelay())
	if err == nil {
		s.counters.settled[outcome].Inc()
	}
	return err
}
