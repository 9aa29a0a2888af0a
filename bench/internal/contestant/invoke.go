package contestant

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
)

// An invoker makes one call. It compares the reply with the request when asked to.
type invoker func(ctx context.Context, client Client, verify bool) error

var errWrongReply = errors.New("the reply is not an echo of the request")

func newInvoker(method, file string) (invoke invoker, size int, err error) {
	var body []byte
	if file != "" {
		body, err = os.ReadFile(file)
		if err != nil {
			return nil, 0, err
		}
	}
	switch strings.ReplaceAll(method, "/", ".") {
	case "godwit.echo.v1.Echo.Unary":
		request := new(pb.Message)
		return func(ctx context.Context, client Client, verify bool) error {
			reply, err := client.Echo(ctx, request)
			if err == nil && verify && !proto.Equal(reply, request) {
				return errWrongReply
			}
			return err
		}, len(body), proto.Unmarshal(body, request)
	case "flex.FlexService.NormalRPC":
		request := new(pb.FlexRequest)
		return func(ctx context.Context, client Client, verify bool) error {
			reply, err := client.Flex(ctx, request)
			if err == nil && verify && !proto.Equal(reply.GetMsg(), request.GetMsg()) {
				return errWrongReply
			}
			return err
		}, len(body), proto.Unmarshal(body, request)
	case "shop.v1.Orders.List":
		return list, 0, nil
	case "rest":
		return callREST, 0, nil
	case "godwit.echo.v1.Echo.Bidi":
		if *concurrency != 1 || *redial {
			return nil, 0, errors.New("--call: Bidi is one stream, so it takes neither --concurrency nor --redial")
		}
		request := new(pb.Message)
		return streaming(request), len(body), proto.Unmarshal(body, request)
	}
	return nil, 0, fmt.Errorf("--call: no client for %q", method)
}

func list(ctx context.Context, client Client, _ bool) error {
	if client.List == nil {
		return errors.New("this contestant's client has no shop.v1.Orders")
	}
	return client.List(ctx)
}

func callREST(ctx context.Context, client Client, _ bool) error {
	if client.REST == nil {
		return errors.New("this contestant's client has no REST")
	}
	return client.REST(ctx)
}

// streaming keeps one stream as full as flow control allows, and counts each
// message that comes back as a call.
func streaming(request *pb.Message) invoker {
	var stream Stream
	return func(ctx context.Context, client Client, verify bool) (err error) {
		if client.Bidi == nil {
			return errors.New("this contestant's client has no streams")
		}
		if stream == nil {
			stream, err = client.Bidi(ctx)
			if err != nil {
				return err
			}
			go func() {
				for stream.Send(request) == nil { // Recv reports why it ended
				}
			}()
		}
		reply, err := stream.Recv()
		if err == nil && verify && !proto.Equal(reply, request) {
			return errWrongReply
		}
		return err
	}
}

func redialing(invoke invoker, dial func() (Client, error)) invoker {
	return func(ctx context.Context, _ Client, verify bool) error {
		client, err := dial()
		if err != nil {
			return err
		}
		return errors.Join(invoke(ctx, client, verify), client.Close())
	}
}
