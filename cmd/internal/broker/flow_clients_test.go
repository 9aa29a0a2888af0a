//go:build unix

package broker_test

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/cmd/internal/broker/parkedpb"
	"github.com/godwit/godwit/internal/arkepb"
)

// redial runs session on one connection after another.
func (f *flow) redial(ctx context.Context, session func(context.Context, *grpc.ClientConn)) {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		conn, err := grpc.NewClient(*f.address.Load(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			f.t.Error(err)
			return
		}
		if _, err := arkepb.NewProducerClient(conn).Connect(ctx, f.config); err == nil {
			session(ctx, conn)
		}
		conn.Close()
	}
}

// publish sends numbers until one fails, and returns those not confirmed.
func (f *flow) publish(ctx context.Context, conn *grpc.ClientConn, numbers []int64) (unconfirmed []int64) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	stream, err := arkepb.NewProducerClient(conn).Publish(ctx)
	if err != nil {
		return numbers
	}
	var sent atomic.Int64
	sender.Go(func() {
		for _, n := range numbers {
			for n >= f.allowed.Load() && stream.Context().Err() == nil {
				time.Sleep(2 * time.Millisecond)
			}
			body := make([]byte, flowBody)
			binary.BigEndian.PutUint64(body, uint64(n))
			if stream.Send(&arkepb.Message{Address: f.sources[n%2].Address, Body: body, Persistent: true}) != nil {
				return
			}
			sent.Add(1)
		}
	})
	for answered := int64(0); ; answered++ {
		if response, _ := stream.Recv(); !response.GetSuccess() {
			if response.GetError().GetCode() == int32(codes.ResourceExhausted) {
				f.refused.Add(1)
			}
			f.resent.Add(max(sent.Load()-answered, 0))
			return numbers[answered:]
		}
		f.confirmed.Add(1)
	}
}

// consume answers up to quota deliveries and half-closes. It abandons the call
// if decide returns nil.
func (f *flow) consume(ctx context.Context, conn *grpc.ClientConn, source *arkepb.Source, quota int64, decide func(*arkepb.Message) *arkepb.MessageConsumed) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := arkepb.NewConsumerClient(conn).Consume(ctx)
	if err != nil || stream.Send(sourceRequest(source)) != nil {
		return
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return
		}
		if response.GetMsg() == nil || quota == 0 {
			continue
		}
		ack := decide(response.GetMsg())
		if ack == nil {
			return
		}
		// Recv has the reason for a failure of Send or CloseSend.
		_ = stream.Send(ackRequest(ack))
		quota--
		if quota == 0 {
			_ = stream.CloseSend()
			f.departures.Add(1)
		}
	}
}

func (f *flow) work(ctx context.Context, conn *grpc.ClientConn, source *arkepb.Source, quota int64) {
	f.consume(ctx, conn, source, quota, func(message *arkepb.Message) *arkepb.MessageConsumed {
		if f.stalled.Load() {
			for f.stalled.Load() && ctx.Err() == nil {
				f.held.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
			return nil
		}
		ack := &arkepb.MessageConsumed{Uuid: message.GetUuid()}
		switch plan := f.planOf(numberOf(message.GetBody())); {
		case plan == planCrash:
			return nil
		case plan == planReject:
			ack.Nack = true
		case plan == planRetry && message.GetHeaders()["x-retry-count"] == "":
			ack.Nack, ack.RequeueDelay = true, 1
		default:
			f.record(message.GetBody(), fateAcked)
		}
		return ack
	})
}

func (f *flow) collectDeadLetters(ctx context.Context, conn *grpc.ClientConn) {
	source := deadLetters(f.sources[0])
	source.PrefetchCount = 100
	f.consume(ctx, conn, source, 10*f.total, func(message *arkepb.Message) *arkepb.MessageConsumed {
		f.record(message.GetBody(), fateDeadLettered)
		return &arkepb.MessageConsumed{Uuid: message.GetUuid()}
	})
}

// watchParked looks only once the faults are over, so a parked message counts
// only if it has survived them.
func (f *flow) watchParked(ctx context.Context, conn *grpc.ClientConn) {
	for f.confirmed.Load() < f.total && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	for _, source := range f.sources {
		for _, body := range parkedBodies(ctx, conn, source) {
			f.record(body, fateParked)
		}
	}
}

// parkedBodies returns what it could read before any failure.
func parkedBodies(ctx context.Context, conn *grpc.ClientConn, source *arkepb.Source) [][]byte {
	request := &parkedpb.ListRequest{Queue: &parkedpb.Queue{Name: source.Name}, Contents: true}
	stream, err := parkedpb.NewParkedClient(conn).List(ctx, request)
	if err != nil {
		return nil
	}
	var bodies [][]byte
	for {
		message, err := stream.Recv()
		if err != nil {
			return bodies
		}
		bodies = append(bodies, message.GetBody())
	}
}
