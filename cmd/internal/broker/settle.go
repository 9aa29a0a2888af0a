package broker

import (
	"context"
	"maps"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
)

// settleTimeout bounds the broker's part in a nack or in storing an offset.
const settleTimeout = 30 * time.Second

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

func (s *session) settle(ack *arkepb.MessageConsumed) *arkepb.ConsumeResponse {
	err := s.apply(ack)
	response := &arkepb.MessageConsumedResponse{Uuid: ack.GetUuid(), Success: err == nil, Error: wireError(err)}
	return &arkepb.ConsumeResponse{Resp: &arkepb.ConsumeResponse_ConsumedResponse{ConsumedResponse: response}}
}

func (s *session) apply(ack *arkepb.MessageConsumed) error {
	if s.ctx.Err() != nil {
		return errDisconnected
	}
	s.mu.Lock()
	delivery, ok := s.unsettled[ack.GetUuid()]
	delete(s.unsettled, ack.GetUuid())
	s.mu.Unlock()
	if !ok {
		return status.Error(codes.NotFound, "No message with uuid "+ack.GetUuid())
	}
	defer delivery.call.owed.Add(-1)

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
