package broker

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/godwit/godwit/cmd/internal/broker/parkedpb"
	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// parkedService works through the caller's session, so the proxy's tokens, its
// allow list and the broker's own permissions all apply to it.
type parkedService struct {
	parkedpb.UnimplementedParkedServer
}

func (parkedService) List(request *parkedpb.ListRequest, stream parkedpb.Parked_ListServer) error {
	_, conn, source, err := reachQueue(stream.Context(), request.GetQueue())
	if err != nil {
		return err
	}
	wanted := make(map[string]bool)
	for _, id := range request.GetIds() {
		wanted[id] = true
	}
	// The walk goes to the end, because on RabbitMQ half a walk changes the order.
	return conn.Parked(stream.Context(), source, func(message provider.ParkedMessage) error {
		if len(wanted) > 0 && !wanted[message.ID] {
			return nil
		}
		return stream.Send(describeParked(message, request.GetContents()))
	})
}

func (parkedService) Replay(ctx context.Context, request *parkedpb.ReplayRequest) (*parkedpb.ReplayResponse, error) {
	if chosen := len(request.GetIds()) > 0; chosen == request.GetAll() {
		return nil, status.Error(codes.InvalidArgument, "a replay needs either ids or all")
	}
	s, conn, source, err := reachQueue(ctx, request.GetQueue())
	if err != nil {
		return nil, err
	}
	if err := s.proxy.enter(); err != nil {
		return nil, err
	}
	defer s.proxy.leave()
	replayed, err := conn.Replay(ctx, source, request.GetIds())
	if replayed > 0 {
		s.counters.replayed.Add(float64(replayed))
		s.log.Info("replayed parked messages", "source", source, "count", replayed)
	}
	if status.Code(err) == codes.NotFound {
		err = status.Errorf(codes.NotFound, "source %q does not exist; its parked messages stay, and can be replayed once a client has declared it again", source)
	}
	if err != nil && replayed > 0 {
		err = status.Errorf(status.Code(err), "stopped after %d messages: %s", replayed, status.Convert(err).Message())
	}
	if err != nil {
		return nil, err
	}
	return &parkedpb.ReplayResponse{Replayed: int64(replayed)}, nil
}

// reachQueue returns the caller's session and connection, and the broker's name
// for the queue.
func reachQueue(ctx context.Context, queue *parkedpb.Queue) (*session, provider.BrokerConn, string, error) {
	s, err := sessionOf(ctx)
	if err != nil {
		return nil, nil, "", err
	}
	name, err := provider.QueueName(queue.GetName(), queue.GetTemporary())
	if err != nil {
		return nil, nil, "", err
	}
	conn, err := s.current()
	return s, conn, name, err
}

func describeParked(message provider.ParkedMessage, contents bool) *parkedpb.ParkedMessage {
	described := &parkedpb.ParkedMessage{Id: message.ID, Reason: asText(message.Reason), BodySize: int64(len(message.Body))}
	if !message.Time.IsZero() {
		described.ParkedAt = timestamppb.New(message.Time)
	}
	if contents {
		described.Body = message.Body
		described.Headers = make(map[string]string, len(message.Headers))
		for name, value := range message.Headers {
			described.Headers[asText(name)] = asText(value)
		}
	}
	return described
}

func asText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
