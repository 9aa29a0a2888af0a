package broker_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
)

// client is a stock grpc-go connection whose methods fail the test.
type client struct {
	t        *testing.T
	ctx      context.Context
	conn     *grpc.ClientConn
	producer arkepb.ProducerClient
	consumer arkepb.ConsumerClient
}

func dial(t *testing.T, address string, options ...grpc.DialOption) *client {
	t.Helper()
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(func() {
		cancel()
		conn.Close()
	})
	return &client{t: t, ctx: ctx, conn: conn, producer: arkepb.NewProducerClient(conn), consumer: arkepb.NewConsumerClient(conn)}
}

func (c *client) connect(config *arkepb.ConnectionConfiguration) *client {
	c.t.Helper()
	response, err := c.producer.Connect(c.ctx, config)
	if !response.GetSuccess() {
		c.t.Fatalf("Connect: %v, %v", response, err)
	}
	return c
}

// unique returns a name with characters that mean something in URLs and subjects.
func unique() string { return "n/é *.>#?% " + rand.Text()[:8] }

func topic(name string, subjects ...string) *arkepb.Address {
	return &arkepb.Address{Name: name, Subjects: subjects}
}

// queue returns a new quorum queue on a new topic, which reaches it by "key".
func queue(options map[string]string) *arkepb.Source {
	return &arkepb.Source{Name: unique(), Address: topic(unique(), "key"), PrefetchCount: 10, Options: options}
}

func temporary(address *arkepb.Address) *arkepb.Source {
	return &arkepb.Source{Name: unique(), Type: arkepb.Source_TEMPORARY, Address: address, PrefetchCount: 100}
}

func streamSource(name, offset string) *arkepb.Source {
	return &arkepb.Source{
		Name: name, Type: arkepb.Source_STREAM, PrefetchCount: 10, Options: map[string]string{"Offset": offset},
		Address: &arkepb.Address{Name: name, Type: arkepb.Address_STREAM, Subjects: []string{"unused"}},
	}
}

func (c *client) publishMessage(message *arkepb.Message) {
	c.t.Helper()
	if response, err := c.producer.PublishOne(c.ctx, message); !response.GetSuccess() {
		c.t.Fatalf("PublishOne: %v, %v", response, err)
	}
}

func (c *client) publish(address *arkepb.Address, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.publishMessage(&arkepb.Message{Address: address, Body: []byte(body), Persistent: true, Confirm: true})
	}
}

func (c *client) stats(source *arkepb.Source) *arkepb.SourceStats {
	c.t.Helper()
	stats, err := c.consumer.SourceStats(c.ctx, source)
	check(c.t, err)
	return stats
}

// call is an open Consume call.
type call struct {
	t      *testing.T
	stream arkepb.Consumer_ConsumeClient
	// responses is closed when the call ends with err.
	responses chan *arkepb.ConsumeResponse
	err       error
	// early holds deliveries that overtook the reply to an ack.
	early []*arkepb.Message
}

func sourceRequest(source *arkepb.Source) *arkepb.Consume {
	return &arkepb.Consume{Msg: &arkepb.Consume_Src{Src: source}}
}

func ackRequest(ack *arkepb.MessageConsumed) *arkepb.Consume {
	return &arkepb.Consume{Msg: &arkepb.Consume_Ack{Ack: ack}}
}

func (c *client) open(source *arkepb.Source) *call {
	c.t.Helper()
	stream, err := c.consumer.Consume(c.ctx)
	check(c.t, err)
	_ = stream.Send(sourceRequest(source)) // Recv has the reason for a failure.
	s := &call{t: c.t, stream: stream, responses: make(chan *arkepb.ConsumeResponse, 1000)}
	go func() {
		defer close(s.responses)
		for {
			response, err := stream.Recv()
			if s.err = err; err != nil {
				return
			}
			s.responses <- response
		}
	}()
	return s
}

// subscribe waits for the metadata that says the subscription is ready.
func (c *client) subscribe(source *arkepb.Source) *call {
	c.t.Helper()
	s := c.open(source)
	if header, _ := s.stream.Header(); !slices.Equal(header.Get("arke-subscription"), []string{"ready"}) {
		c.t.Fatalf("subscribing: %v", s.end())
	}
	return s
}

// abandon takes these deliveries and cancels the call, which fails them.
func (c *client) abandon(source *arkepb.Source, bodies ...string) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	quitter := *c
	quitter.ctx = ctx
	s := quitter.subscribe(source)
	for _, body := range bodies {
		s.expect(body)
	}
}

func (c *client) declare(source *arkepb.Source) {
	c.t.Helper()
	source.DeclareOnly = true
	defer func() { source.DeclareOnly = false }()
	if response := c.open(source).response(); !response.GetDeclareOnlyResponse().GetSuccess() {
		c.t.Fatalf("declaring: %v", response)
	}
}

func (s *call) response() *arkepb.ConsumeResponse {
	s.t.Helper()
	select {
	case response, open := <-s.responses:
		if !open {
			s.t.Fatalf("the call ended: %v", s.err)
		}
		return response
	case <-time.After(patience):
		s.t.Fatal("no response")
		return nil
	}
}

// expect returns the next delivery, which must have this body.
func (s *call) expect(body string) *arkepb.Message {
	s.t.Helper()
	if len(s.early) == 0 {
		s.early = append(s.early, s.response().GetMsg())
	}
	message := s.early[0]
	s.early = s.early[1:]
	if message.GetUuid() == "" || string(message.GetBody()) != body {
		s.t.Fatalf("got %.200v, want a delivery of %.50q", message, body)
	}
	return message
}

// take expects and acknowledges each body in turn.
func (s *call) take(bodies ...string) {
	s.t.Helper()
	for _, body := range bodies {
		s.ack(s.expect(body))
	}
}

func (s *call) expectSilence() {
	s.t.Helper()
	time.Sleep(300 * time.Millisecond)
	if len(s.early) > 0 {
		s.t.Fatalf("got %v, want nothing", s.early[0])
	}
	select {
	case response := <-s.responses:
		s.t.Fatalf("got %v, want nothing on an open call", response)
	default:
	}
}

func (s *call) settle(ack *arkepb.MessageConsumed) *arkepb.MessageConsumedResponse {
	s.t.Helper()
	check(s.t, s.stream.Send(ackRequest(ack)))
	for {
		response := s.response()
		if reply := response.GetConsumedResponse(); reply != nil {
			if reply.GetUuid() != ack.GetUuid() {
				s.t.Fatalf("the reply to %v is %v", ack, reply)
			}
			return reply
		}
		s.early = append(s.early, response.GetMsg())
	}
}

func (s *call) mustSettle(ack *arkepb.MessageConsumed) {
	s.t.Helper()
	if reply := s.settle(ack); !reply.GetSuccess() {
		s.t.Fatalf("settling: %v", reply)
	}
}

func (s *call) ack(m *arkepb.Message) {
	s.t.Helper()
	s.mustSettle(&arkepb.MessageConsumed{Uuid: m.GetUuid()})
}

func (s *call) nack(m *arkepb.Message, delay int32) {
	s.t.Helper()
	s.mustSettle(&arkepb.MessageConsumed{Uuid: m.GetUuid(), Nack: true, RequeueDelay: delay})
}

// end waits for the call to end and returns how.
func (s *call) end() error {
	for range s.responses {
	}
	return s.err
}

// close half-closes, which must end the call normally.
func (s *call) close() {
	s.t.Helper()
	check(s.t, s.stream.CloseSend())
	expectEOF(s.t, s.end())
}

func expectEOF(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, io.EOF) {
		t.Fatalf("the call ended with %v, want OK", err)
	}
}

func expectStatus(t *testing.T, err error, code codes.Code, fragment string) {
	t.Helper()
	if s := status.Convert(err); s.Code() != code || !strings.Contains(s.Message(), fragment) {
		t.Fatalf("got %v, want %s with %q", err, code, fragment)
	}
}

func expectError(t *testing.T, got *arkepb.Error, code codes.Code, fragment string) {
	t.Helper()
	expectStatus(t, status.Error(codes.Code(got.GetCode()), got.GetMessage()), code, fragment)
}

func expectEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}
