package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/arkepb"
)

const checkID = "6ba7b810-9dad-41d1-80b4-00c04fd430c8"

var healthCheck = &arkepb.Health{Resp: &arkepb.Health_Check{Check: &arkepb.HealthCheck{Uuid: checkID}}}

// proxyClient checks every reply. Its calls end with the process.
type proxyClient struct {
	producer arkepb.ProducerClient
	health   arkepb.HealthzClient

	// These are nil in the scenarios that need no broker.
	node    *broker
	config  *arkepb.ConnectionConfiguration
	message *arkepb.Message
}

func dialProxy(address string, node *broker) (*proxyClient, error) {
	newClient := grpc.NewClient
	if *onGodwit {
		newClient = godwit.NewClientConn
	}
	conn, err := newClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	c := &proxyClient{producer: arkepb.NewProducerClient(conn), health: arkepb.NewHealthzClient(conn), node: node}
	if node == nil {
		return c, nil
	}
	c.config = &arkepb.ConnectionConfiguration{
		Provider: "amqp091", Host: brokerHost, Port: int32(node.port), ClientName: "bench",
		Credentials: &arkepb.Credentials{Username: guest, Password: guest},
	}
	c.message = &arkepb.Message{Address: &arkepb.Address{Name: exchange, Subjects: []string{node.queue}}, Body: body, Persistent: true}
	return c, c.connect()
}

func (c *proxyClient) connect() error {
	response, err := c.producer.Connect(context.Background(), c.config)
	if err == nil && !response.GetSuccess() {
		err = fmt.Errorf("Connect answered %v", response) //nolint:staticcheck // it is the method's name
	}
	return err
}

func (c *proxyClient) publishOne() error {
	return c.confirmed(c.producer.PublishOne(context.Background(), c.message))
}

func (c *proxyClient) confirmed(response *arkepb.MessageResponse, err error) error {
	if err != nil {
		return err
	} else if !response.GetSuccess() {
		return errors.New(response.GetError().GetMessage())
	}
	c.node.confirmed.Add(1)
	return nil
}

func (c *proxyClient) pipeline(int) (send, confirm func() error, err error) {
	call, err := c.producer.Publish(context.Background())
	return func() error { return call.Send(c.message) }, func() error { return c.confirmed(call.Recv()) }, err
}

// check is a whole Healthz.Check call: the greeting, one check and the end.
func (c *proxyClient) check() error {
	call, err := c.health.Check(context.Background())
	if err != nil {
		return err
	}
	if err := errors.Join(call.Send(healthCheck), call.CloseSend(), expectStatus(call, ""), expectStatus(call, checkID)); err != nil {
		return err
	}
	if _, err := call.Recv(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("the call did not end well: %v", err)
	}
	return nil
}

// heartbeat opens a call, and returns a function that makes one check on it.
func (c *proxyClient) heartbeat() (beat func() error, err error) {
	call, err := c.health.Check(context.Background())
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(call.Send(healthCheck), expectStatus(call, checkID)) }, expectStatus(call, "")
}

func expectStatus(call arkepb.Healthz_CheckClient, uuid string) error {
	health, err := call.Recv()
	if status := health.GetStatus(); err == nil && (status.GetTime() == nil || status.GetUuid() != uuid) {
		err = fmt.Errorf("want a status for %q, got %v", uuid, health)
	}
	return err
}
