package broker_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/godwit/godwit/cmd/internal/broker/parkedpb"
	"github.com/godwit/godwit/internal/arkepb"
)

// A sideDoor reaches a virtual host without the proxy, as other programs and
// earlier releases do.
type sideDoor struct {
	t       *testing.T
	channel *amqp.Channel
}

func openSideDoor(t *testing.T, config *arkepb.ConnectionConfiguration) *sideDoor {
	t.Helper()
	conn, err := amqp.DialConfig(fmt.Sprint("amqp://127.0.0.1:", config.GetPort()), amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: testUser, Password: testPassword}}, Vhost: config.GetTenant(),
	})
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	check(t, err)
	check(t, channel.Confirm(false))
	return &sideDoor{t: t, channel: channel}
}

func (d *sideDoor) declare(queue, exchange, key string, arguments amqp.Table) {
	d.t.Helper()
	check(d.t, d.channel.ExchangeDeclare(exchange, amqp.ExchangeTopic, true, false, false, false, nil))
	_, err := d.channel.QueueDeclare(queue, true, false, false, false, arguments)
	check(d.t, err)
	check(d.t, d.channel.QueueBind(queue, key, exchange, false, nil))
}

// declareAsReleased makes the objects that the first release made for a QUEUE source.
func (d *sideDoor) declareAsReleased(source *arkepb.Source) {
	d.t.Helper()
	name, arguments := source.GetName()+".quorum", amqp.Table{"x-queue-type": "quorum"}
	if address, ok := source.GetOptions()["DeadLetterAddress"]; ok {
		d.declare(source.GetName()+".dlq", address, name, amqp.Table{"x-queue-type": "classic"})
		arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = address, name
	}
	if ttl, err := strconv.ParseInt(source.GetOptions()["MessageTTL"], 10, 64); err == nil {
		arguments["x-message-ttl"] = ttl
	}
	d.declare(name, source.GetAddress().GetName(), "key", arguments)
}

// retryAsReleased leaves a retry waiting as the first release did, and returns
// the name of its queue.
func (d *sideDoor) retryAsReleased(source *arkepb.Source, seconds int64, body string) string {
	d.t.Helper()
	name := fmt.Sprintf("%s.retry.%ds", source.GetAddress().GetName(), seconds)
	d.declare(name, name, "#", amqp.Table{"x-queue-type": "quorum", "x-message-ttl": seconds * 1000, "x-dead-letter-exchange": ""})
	d.publish(name, source.GetName()+".quorum", amqp.Table{"x-retry-count": int64(1)}, body)
	return name
}

func (d *sideDoor) publish(exchange, key string, headers amqp.Table, body string) {
	d.t.Helper()
	confirmation, err := d.channel.PublishWithDeferredConfirm(exchange, key, false, false,
		amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent, Body: []byte(body)})
	check(d.t, err)
	expectEqual(d.t, "the confirm", confirmation.Wait(), true)
}

func (d *sideDoor) ready(queue string) int {
	d.t.Helper()
	state, err := d.channel.QueueDeclarePassive(queue, true, false, false, false, nil)
	check(d.t, err)
	return state.Messages
}

// setPolicy gives every queue of a virtual host an operator's policy.
func (n rabbitNode) setPolicy(t *testing.T, tenant, definition string) {
	t.Helper()
	n.manage(t, http.MethodPut, `{"pattern":".*","apply-to":"queues","definition":`+definition+`}`, "policies", tenant, "operator")
}

func (c *client) parkedInRabbit(source *arkepb.Source) []*parkedpb.ParkedMessage {
	c.t.Helper()
	stream, err := parkedpb.NewParkedClient(c.conn).List(c.ctx, &parkedpb.ListRequest{Queue: &parkedpb.Queue{Name: source.GetName()}, Contents: true})
	check(c.t, err)
	var all []*parkedpb.ParkedMessage
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return all
		}
		check(c.t, err)
		all = append(all, message)
	}
}

func (c *client) awaitParkedInRabbit(source *arkepb.Source, count int) (parked []*parkedpb.ParkedMessage) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint(count, " parked messages"), func() bool {
		parked = c.parkedInRabbit(source)
		return len(parked) >= count
	})
	expectEqual(c.t, "the number parked", len(parked), count)
	return parked
}

// replayInRabbit replays every parked message if there are no ids.
func (c *client) replayInRabbit(source *arkepb.Source, ids ...string) int64 {
	c.t.Helper()
	request := &parkedpb.ReplayRequest{Queue: &parkedpb.Queue{Name: source.GetName()}, Ids: ids, All: len(ids) == 0}
	response, err := parkedpb.NewParkedClient(c.conn).Replay(c.ctx, request)
	check(c.t, err)
	return response.GetReplayed()
}

// takeEach acknowledges deliveries until it has had every body, in any order.
func (s *call) takeEach(bodies []string) {
	s.t.Helper()
	missing := make(map[string]bool)
	for _, body := range bodies {
		missing[body] = true
	}
	for len(missing) > 0 {
		message := s.delivery()
		delete(missing, string(message.GetBody()))
		s.ack(message)
	}
}
