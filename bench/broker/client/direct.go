package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	exchange   = "amq.topic"
	brokerHost = "127.0.0.1"
	guest      = "guest"
)

var (
	body = make([]byte, 256)

	errNacked = errors.New("RabbitMQ did not confirm the message")
)

// broker is the throwaway RabbitMQ node, with a quorum queue that lasts for one
// round and takes every message. The queue's name is also its routing key.
type broker struct {
	port    int
	conn    *amqp.Connection
	channel *amqp.Channel
	queue   string
	// confirmed counts what was confirmed, directly or through the proxy.
	confirmed atomic.Int64
}

func openBroker() (b *broker, err error) {
	b = &broker{queue: "bench-" + rand.Text()}
	b.port, err = strconv.Atoi(os.Getenv("AMQP_PORT"))
	if err != nil {
		return nil, errors.New("AMQP_PORT is not set; run this under scripts/rabbitmq.sh exec")
	}
	b.conn, err = amqp.Dial(fmt.Sprintf("amqp://%s:%s@%s:%d/", guest, guest, brokerHost, b.port))
	if err != nil {
		return nil, err
	}
	b.channel, err = b.conn.Channel()
	if err != nil {
		return nil, err
	}
	if _, err := b.channel.QueueDeclare(b.queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}); err != nil {
		return nil, err
	}
	return b, errors.Join(b.channel.QueueBind(b.queue, b.queue, exchange, false, nil), b.channel.Confirm(false))
}

// close deletes the queue, and fails the round if a confirmed message is not in it.
func (b *broker) close() error {
	confirmed := b.confirmed.Load()
	// Workers may still be publishing, and on their channel this request could
	// land between the frames of a message.
	channel, err := b.conn.Channel()
	if err != nil {
		return err
	}
	held, err := channel.QueueDelete(b.queue, false, false, false)
	if err == nil && int64(held) < confirmed {
		err = fmt.Errorf("%d messages were confirmed, but the queue held %d", confirmed, held)
	}
	return errors.Join(err, b.conn.Close())
}

// send gives the message the properties that the proxy would.
func (b *broker) send() (*amqp.DeferredConfirmation, error) {
	return b.channel.PublishWithDeferredConfirm(exchange, b.queue, true, false,
		amqp.Publishing{DeliveryMode: amqp.Persistent, Timestamp: time.Now(), Body: body})
}

func (b *broker) await(confirmation *amqp.DeferredConfirmation) error {
	if !confirmation.Wait() {
		return errNacked
	}
	b.confirmed.Add(1)
	return nil
}

func (b *broker) publishOne() error {
	confirmation, err := b.send()
	if err != nil {
		return err
	}
	return b.await(confirmation)
}

func (b *broker) pipeline(depth int) (send, confirm func() error, err error) {
	pending := make(chan *amqp.DeferredConfirmation, depth)
	send = func() error {
		confirmation, err := b.send()
		if err == nil {
			pending <- confirmation
		}
		return err
	}
	return send, func() error { return b.await(<-pending) }, nil
}
