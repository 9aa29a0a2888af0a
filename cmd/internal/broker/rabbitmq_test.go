package broker_test

import (
	"context"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// These check what only RabbitMQ shows: the objects that Arke would have made.

func TestRabbitObjects(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	local := make(chan string, 1)
	c := dial(t, startProxy(t).address, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			local <- conn.LocalAddr().String()
		}
		return conn, err
	})).connect(config)

	orders := &arkepb.Source{
		Name: "orders", Address: topic("shop", "key"), SingleActiveConsumer: true,
		Options: map[string]string{"MessageTTL": "60000", "Expires": "90000", "DeadLetterAddress": "dead"},
	}
	s := c.subscribe(orders)
	c.publish(orders.Address, "retried")
	s.nack(s.expect("retried"), 700) // not due while the test runs
	c.declare(&arkepb.Source{Name: "brief", Address: orders.Address, AutoDelete: true})
	log := streamSource("log", "")
	log.Options["MessageTTL"] = "60"
	c.declare(log)

	for name, want := range map[string]string{
		"orders.quorum": `{"x-dead-letter-exchange":"dead","x-dead-letter-routing-key":"orders.quorum","x-dead-letter-strategy":"at-least-once",` +
			`"x-delivery-limit":2147483647,"x-expires":90000,"x-message-ttl":60000,"x-overflow":"reject-publish",` +
			`"x-queue-type":"quorum","x-single-active-consumer":true}`,
		"orders.dlq": `{"x-queue-type":"classic"}`,
		"shop.retry.700s": `{"x-dead-letter-exchange":"","x-dead-letter-strategy":"at-least-once","x-message-ttl":700000,` +
			`"x-overflow":"reject-publish","x-queue-type":"quorum"}`,
		"brief": `{"x-expires":300000,"x-queue-type":"classic"}`,
		"log":   `{"x-max-age":"60s","x-queue-type":"stream"}`,
	} {
		var queue struct {
			Arguments          map[string]json.RawMessage
			Durable, Exclusive bool
			AutoDelete         bool `json:"auto_delete"`
		}
		check(t, json.Unmarshal([]byte(node.manage(t, http.MethodGet, "", "queues", config.Tenant, name)), &queue))
		if got, _ := json.Marshal(queue.Arguments); string(got) != want || !queue.Durable || queue.Exclusive || queue.AutoDelete {
			t.Errorf("%s has arguments %s, want %s; the rest is %+v", name, got, want, queue)
		}
	}

	sum := sha1.Sum([]byte(<-local))
	name := fmt.Sprintf(`"connection_name":"test-%x"`, sum[:4])
	eventually(t, name, func() bool {
		return strings.Contains(node.manage(t, http.MethodGet, "", "vhosts", config.Tenant, "connections"), name)
	})
	eventually(t, "rates", func() bool {
		c.publish(orders.Address, "counted")
		s.take("counted")
		stats := c.stats(orders)
		return stats.PublishRate > 0 && stats.DeliverRate > 0
	})
}

func TestRabbitDeadLettersOfAnExistingQueue(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	node.manage(t, http.MethodPut, `{"durable":true,"arguments":{"x-queue-type":"quorum","x-dead-letter-exchange":"dead"}}`,
		"queues", config.Tenant, "old.quorum")
	c := dial(t, startProxy(t).address).connect(config)
	source := &arkepb.Source{Name: "old", Address: topic("shop", "order.*"), Options: map[string]string{"DeadLetterAddress": "dead"}}
	s := c.subscribe(source)
	c.publish(topic("shop", "order.placed"), "keeps its key")
	s.nack(s.expect("keeps its key"), 0)
	c.subscribe(deadLetters(source)).take("keeps its key")
}

func TestRabbitRefusals(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	p := startProxy(t)
	c, source := dial(t, p.address).connect(config), queue(nil)
	s := c.subscribe(source)

	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: topic("amq.missing", "key")})
	expectStatus(t, err, codes.NotFound, "amq.missing")
	_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address, Headers: map[string]string{"CC": "x"}})
	expectStatus(t, err, codes.InvalidArgument, "CC")
	reserved := &arkepb.Source{Name: "amq.reserved", Address: source.Address, DeclareOnly: true}
	expectError(t, c.open(reserved).response().GetDeclareOnlyResponse().GetError(), codes.PermissionDenied, "amq.reserved")

	// A full queue that refuses publishes must not look like success.
	node.manage(t, http.MethodPut, `{"durable":true,"arguments":{"x-max-length":1,"x-overflow":"reject-publish"}}`, "queues", config.Tenant, "full")
	c.publish(topic("", "full"), "fits")
	_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: topic("", "full")})
	expectStatus(t, err, codes.Unavailable, "did not accept")

	// An exchange that vanishes is declared again.
	c.publish(topic("fleeting", "key"), "declares it")
	node.manage(t, http.MethodDelete, "", "exchanges", config.Tenant, "fleeting")
	c.publish(topic("fleeting", "key"), "declares it again")

	// A user who may not configure can use what exists.
	node.manage(t, http.MethodPut, `{"configure":"^$","write":".*","read":".*"}`, "permissions", config.Tenant, testUser)
	dial(t, p.address).connect(config).publish(source.Address, "still works")
	s.take("still works")

	node.manage(t, http.MethodDelete, "", "queues", config.Tenant, source.Name+".quorum")
	expectStatus(t, s.end(), codes.Unavailable, "queue is gone")

	config.Tenant = "no such virtual host"
	c = dial(t, p.address)
	_, err = c.producer.Connect(c.ctx, config)
	expectStatus(t, err, codes.PermissionDenied, "virtual host")
}

func TestRabbitRefusalSparesOtherMessages(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	node.manage(t, http.MethodPut, `{"configure":".*","write":"^open$","read":".*"}`, "permissions", config.Tenant, testUser)
	link := via(t, config)
	c, open, shut := dial(t, startProxy(t).address).connect(config), topic("open", "key"), topic(strings.Repeat("shut", 63), "key")
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: shut})
	expectStatus(t, err, codes.PermissionDenied, "shut")
	c.publish(open, "declares the address")

	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	link.flow.Lock() // So that both are unconfirmed when the first is refused.
	err = errors.Join(publish.Send(&arkepb.Message{Address: shut}), publish.Send(&arkepb.Message{Address: open}))
	time.Sleep(300 * time.Millisecond)
	link.flow.Unlock()
	check(t, err)
	response, err := publish.Recv()
	check(t, err)
	expectError(t, response.GetError(), codes.PermissionDenied, "shut")
	if response, err = publish.Recv(); !response.GetSuccess() {
		check(t, err)
		expectError(t, response.GetError(), codes.Unavailable, "another message")
	}
}

func TestRabbitExclusiveQuorumQueue(t *testing.T) {
	t.Parallel()
	config, p, source := rabbitConfig(t), startProxy(t), queue(nil)
	c := dial(t, p.address).connect(config)
	source.Exclusive = true
	owner := c.subscribe(source)
	source.Exclusive = false
	rival := dial(t, p.address).connect(config).subscribe(source)
	c.publish(source.Address, "1", "2", "3")
	owner.take("1", "2", "3")
	owner.close()
	c.publish(source.Address, "4")
	rival.take("4")
}

// Only a publisher that bypasses the proxy can set CC.
func TestRabbitRetryIgnoresCC(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	c, shop := dial(t, startProxy(t).address).connect(config), topic("shop", "key")
	source, copied := temporary(shop), temporary(shop)
	s, other := c.subscribe(source), c.subscribe(copied)
	message := fmt.Sprintf(`{"routing_key":%q,"properties":{"headers":{"CC":[%q]}},"payload":"both","payload_encoding":"string"}`, source.Name, copied.Name)
	node.manage(t, http.MethodPost, message, "exchanges", config.Tenant, "amq.default", "publish")
	other.take("both")
	s.nack(s.expect("both"), 1)
	s.take("both")
	c.publish(topic("", copied.Name), "no second copy")
	other.take("no second copy")
}

// Left alone, the stream library would redial for ever and never say why.
func TestRabbitStreamPortGoesAway(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	link := newLink(t, int32(node.streamPort), nil)
	c := dial(t, startProxy(t, fmt.Sprint("--stream-port=", link.port)).address).connect(config)
	source := c.newStream()
	expectError(t, c.stats(source).GetError(), codes.NotFound, "Offset not found")

	check(t, link.listener.Close())
	link.setDown(true)
	eventually(t, "the failed dial", func() bool {
		failure := c.stats(source).GetError()
		return codes.Code(failure.GetCode()) == codes.Unavailable && strings.Contains(failure.GetMessage(), "dial tcp")
	})
}

func TestRabbitOverTLS(t *testing.T) {
	t.Parallel()
	node, config, identity := needRabbit(t), rabbitConfig(t), testcert.New(t)
	server := identity.Server()
	server.NextProtos = nil
	config.Tls = true
	config.Port = newLink(t, int32(node.port), server).port
	config.AdminPort = newLink(t, int32(node.adminPort), server).port
	streamPort := fmt.Sprint("--stream-port=", newLink(t, int32(node.streamPort), server).port)

	c := dial(t, startProxy(t).address)
	_, err := c.producer.Connect(c.ctx, config)
	expectStatus(t, err, codes.FailedPrecondition, "cannot trust")

	for _, trust := range []string{"--tls-skip-verify", "--trusted-ca-certificates-pem-file=" + identity.CertFile} {
		c = dial(t, startProxy(t, trust, streamPort).address).connect(config)
		// Statistics of a stream use all three protocols.
		expectEqual(t, "the error", c.stats(c.newStream()).GetError().GetMessage(), "Offset not found")
	}
}

func TestRabbitExplainsAStreamPortThatItCannotUse(t *testing.T) {
	t.Parallel()
	node, config, identity := needRabbit(t), rabbitConfig(t), testcert.New(t)
	publish := func(streamPort int32) error {
		p := startProxy(t, "--trusted-ca-certificates-pem-file="+identity.CertFile, fmt.Sprint("--stream-port=", streamPort))
		c := dial(t, p.address).connect(config)
		source := c.newStream()
		// A machine that stalls may reach the deadline first.
		var err error
		eventually(t, "an error other than the deadline", func() bool {
			_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address})
			return status.Code(err) != codes.DeadlineExceeded
		})
		return err
	}
	server, stranger := identity.Server(), testcert.New(t).Server()
	server.NextProtos, stranger.NextProtos = nil, nil
	config.Tls = true
	config.Port = newLink(t, int32(node.port), server).port
	config.AdminPort = newLink(t, int32(node.adminPort), server).port

	err := publish(int32(node.streamPort))
	expectStatus(t, err, codes.Unavailable, "with TLS")
	expectStatus(t, err, codes.Unavailable, "--stream-port must name that listener, which RabbitMQ usually has on 5551")
	expectStatus(t, publish(newLink(t, int32(node.streamPort), stranger).port), codes.FailedPrecondition, "cannot trust RabbitMQ's stream port")
}

func TestRabbitAStreamConfirmThatIsOverdueSaysSo(t *testing.T) {
	t.Parallel()
	node, config := needRabbit(t), rabbitConfig(t)
	link := newLink(t, int32(node.streamPort), nil)
	c := dial(t, startProxy(t, fmt.Sprint("--stream-port=", link.port)).address).connect(config)
	source := c.newStream()
	link.replies.Lock()
	defer link.replies.Unlock()
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address})
	expectStatus(t, err, codes.DeadlineExceeded, "the broker did not confirm the stream message within 5s")
}
