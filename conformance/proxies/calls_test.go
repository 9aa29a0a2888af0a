package proxies

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/godwit/godwit/internal/demo/echopb"
)

// sizes are those of messages. 70 kB is just above the first window of HTTP/2.
var sizes = []int{0, 0, 1, 100, 100, 4 << 10, 16 << 10, 70_000, 70_000, 70_000, 300_000, 1 << 20}

var letters = func() string {
	text := make([]byte, 2<<20)
	for i := range text {
		text[i] = 'a' + byte(rand.N(26))
	}
	return string(text)
}()

// anyMessage returns a message that is unlike the others, if it is not tiny.
func anyMessage() *echopb.Message {
	size := sizes[rand.N(len(sizes))]
	return &echopb.Message{Text: letters[rand.N(len(letters)-size):][:size]}
}

// dawdle keeps a stream open for long enough that stops begin in the middle of some.
func dawdle() { time.Sleep(rand.N(20 * time.Millisecond)) }

// A kind makes one call, and checks all of its replies.
type kind struct {
	name string
	call func(context.Context, echopb.EchoClient) error
}

var (
	unary        = kind{"unary", callUnary}
	serverStream = kind{"server stream", callServerStream}
	clientStream = kind{"client stream", callClientStream}
	bidi         = kind{"bidirectional stream", callBidi}
	lateUpload   = kind{"late upload", callLateUpload}
)

func callUnary(ctx context.Context, client echopb.EchoClient) error {
	request := anyMessage()
	return expect(request)(client.Unary(ctx, request))
}

func callServerStream(ctx context.Context, client echopb.EchoClient) error {
	request := anyMessage()
	request.Count = 2
	stream, err := client.ServerStream(ctx, request)
	if err != nil {
		return err
	}
	for range request.GetCount() {
		if err := expect(request)(stream.Recv()); err != nil {
			return err
		}
		dawdle()
	}
	return expectEnd(stream.Recv())
}

func callClientStream(ctx context.Context, client echopb.EchoClient) error {
	return upload(ctx, client, anyMessage(), dawdle, anyMessage())
}

const lateUploadPause = 120 * time.Millisecond

func callLateUpload(ctx context.Context, client echopb.EchoClient) error {
	pause := func() { time.Sleep(lateUploadPause) }
	return upload(ctx, client, &echopb.Message{}, pause, &echopb.Message{Text: letters[:70_000]})
}

func upload(ctx context.Context, client echopb.EchoClient, first *echopb.Message, pause func(), last *echopb.Message) error {
	stream, err := client.ClientStream(ctx)
	if err != nil {
		return err
	}
	// The reply reports whatever made a send fail.
	_ = stream.Send(first)
	pause()
	_ = stream.Send(last)
	return expect(&echopb.Message{Text: last.GetText(), Count: 2})(stream.CloseAndRecv())
}

func callBidi(ctx context.Context, client echopb.EchoClient) error {
	stream, err := client.Bidi(ctx)
	if err != nil {
		return err
	}
	// The replies report whatever made a send fail.
	first, last := anyMessage(), anyMessage()
	_ = stream.Send(first)
	if err := expect(first)(stream.Recv()); err != nil {
		return err
	}
	dawdle()
	_ = stream.Send(last)
	_ = stream.CloseSend()
	if err := expect(last)(stream.Recv()); err != nil {
		return err
	}
	return expectEnd(stream.Recv())
}

func expect(want *echopb.Message) func(*echopb.Message, error) error {
	return func(got *echopb.Message, err error) error {
		if err != nil {
			return fmt.Errorf("awaiting a reply of %d bytes: %w", len(want.GetText()), err)
		}
		if got.GetText() != want.GetText() || got.GetCount() != want.GetCount() {
			return fmt.Errorf("got a wrong reply of %d bytes and count %d, want %d bytes and count %d",
				len(got.GetText()), got.GetCount(), len(want.GetText()), want.GetCount())
		}
		return nil
	}
}

func expectEnd(_ *echopb.Message, err error) error {
	if err == nil {
		return errors.New("got one reply too many")
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("awaiting the status: %w", err)
	}
	return nil
}
