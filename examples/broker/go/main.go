// Command go publishes three messages through godwit-broker and consumes them.
//
// Outside this module, generate arkepb from internal/arkepb/arke.proto.
// The generated code runs on grpc.NewClient just as well.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/arkepb"
)

var orders = []string{"tea", "toast", "jam"}

func main() {
	target := flag.String("target", "127.0.0.1:50051", "the proxy")
	provider := flag.String("provider", "nats", "nats or amqp091")
	host := flag.String("host", "", "the broker; empty is the proxy's embedded one")
	port := flag.Int("port", 0, "the broker's port; 0 is the provider's usual one")
	flag.Parse()
	broker := &arkepb.ConnectionConfiguration{
		Provider: *provider, Host: *host, Port: int32(*port), ClientName: "go-example",
		Credentials: &arkepb.Credentials{Username: os.Getenv("BROKER_USERNAME"), Password: os.Getenv("BROKER_PASSWORD")},
	}
	if err := run(*target, broker); err != nil {
		log.Fatal(err)
	}
}

func run(target string, broker *arkepb.ConnectionConfiguration) error {
	// The proxy knows a client by its connection, so all calls share this one.
	conn, err := godwit.NewClient(target, godwit.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	producer := arkepb.NewProducerClient(conn)
	if _, err := producer.Connect(ctx, broker); err != nil {
		return err
	}
	// Subscribing declares the queue. A message published earlier would reach nobody.
	subscription, err := subscribe(ctx, arkepb.NewConsumerClient(conn))
	if err != nil {
		return err
	}
	for _, order := range orders {
		address := &arkepb.Address{Name: "shop", Subjects: []string{"order.placed"}}
		if _, err := producer.PublishOne(ctx, &arkepb.Message{Address: address, Body: []byte(order), Persistent: true}); err != nil {
			return err
		}
		fmt.Println("published", order)
	}
	if err := consume(subscription, len(orders)); err != nil {
		return err
	}
	_, err = producer.Disconnect(ctx, &arkepb.Empty{})
	return err
}

func subscribe(ctx context.Context, consumer arkepb.ConsumerClient) (arkepb.Consumer_ConsumeClient, error) {
	call, err := consumer.Consume(ctx)
	if err != nil {
		return nil, err
	}
	source := &arkepb.Source{
		Name: "kitchen", PrefetchCount: 10,
		Address: &arkepb.Address{Name: "shop", Subjects: []string{"order.*"}},
	}
	// io.EOF means that the call has ended, and Recv has the reason.
	if err := call.Send(&arkepb.Consume{Msg: &arkepb.Consume_Src{Src: source}}); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if header, _ := call.Header(); len(header.Get("arke-subscription")) > 0 {
		return call, nil
	}
	for err == nil {
		_, err = call.Recv()
	}
	return nil, fmt.Errorf("subscribing: %w", err)
}

// consume acknowledges deliveries until the proxy has answered count acks.
func consume(call arkepb.Consumer_ConsumeClient, count int) error {
	for count > 0 {
		response, err := call.Recv()
		if err != nil {
			return err
		}
		if message := response.GetMsg(); message != nil {
			fmt.Println("consumed", string(message.GetBody()))
			ack := &arkepb.MessageConsumed{Uuid: message.GetUuid()}
			if err := call.Send(&arkepb.Consume{Msg: &arkepb.Consume_Ack{Ack: ack}}); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		} else if reply := response.GetConsumedResponse(); reply.GetSuccess() {
			count--
		} else {
			return fmt.Errorf("acknowledging: %s", reply.GetError().GetMessage())
		}
	}
	return call.CloseSend()
}
