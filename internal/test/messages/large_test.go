package messages

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/vtpb"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/pairs"
)

// sizes lie on both sides of each size at which a copy is saved, with small ones
// between, so that messages start and end anywhere in frames and buffers.
var sizes = []int{
	buffer.MinGap, 1, buffer.MinFitted - 9, buffer.MinFitted, 0, 1 << 20, 1<<20 + 1, 5000, buffer.MinGap - 1,
	128 << 10, 128 << 10, 3, 300_000, 17_000, 2 << 20, 700_000,
}

// numbered returns a message that differs from every other, at every place.
func numbered(i int) *echopb.Message {
	message := &echopb.Message{Payload: make([]byte, sizes[i%len(sizes)]), Count: uint32(i)}
	_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(message.Payload)
	if i%3 == 2 {
		message.Text = strings.Repeat("é", len(message.Payload)/4)
	}
	return message
}

func expectNumbered(t *testing.T, what string, messages []*echopb.Message) {
	t.Helper()
	if len(messages) != len(sizes) {
		t.Errorf("got %d %s, want %d", len(messages), what, len(sizes))
	}
	for i, message := range messages {
		if !proto.Equal(message, numbered(i)) {
			t.Errorf("of the %s, number %d is not what was sent", what, i)
		}
	}
}

// sendNumbered overwrites each message as soon as it has been sent.
func sendNumbered(send func(*echopb.Message) error) error {
	for i := range sizes {
		message := numbered(i)
		if err := send(message); err != nil {
			return err
		}
		clear(message.Payload)
	}
	return nil
}

func receiveAll(recv func() (*echopb.Message, error)) (kept []*echopb.Message, err error) {
	for {
		message, err := recv()
		if errors.Is(err, io.EOF) {
			return kept, nil
		} else if err != nil {
			return kept, err
		}
		kept = append(kept, message)
	}
}

// hoarder keeps every request, and then sends messages of its own.
type hoarder struct {
	echopb.UnimplementedEchoServer
	requests chan []*echopb.Message
}

func (h hoarder) Bidi(stream grpc.BidiStreamingServer[echopb.Message, echopb.Message]) error {
	kept, err := receiveAll(stream.Recv)
	h.requests <- kept
	return errors.Join(err, sendNumbered(stream.Send))
}

func TestStreamedMessagesAreTheirOwnersAgainAtOnce(t *testing.T) {
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		if p.UnaryOnly || p.HalfDuplex {
			return // They cannot make this call.
		}
		server := hoarder{requests: make(chan []*echopb.Message, 1)}
		conn := p.Connect(t, pairs.Service{Register: func(s grpc.ServiceRegistrar) { echopb.RegisterEchoServer(s, server) }})
		stream, err := echopb.NewEchoClient(conn).Bidi(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(sendNumbered(stream.Send), stream.CloseSend()); err != nil {
			t.Fatal(err)
		}
		replies, err := receiveAll(stream.Recv)
		if err != nil {
			t.Fatal(err)
		}
		expectNumbered(t, "requests", <-server.requests)
		expectNumbered(t, "replies", replies)
	})
}

func TestLargeCallsShareAConnection(t *testing.T) {
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		conn := p.Connect(t, answering(same))
		replies := make([]vtpb.Node, len(sizes))
		var callers sync.WaitGroup
		for i := range sizes {
			callers.Go(func() {
				request := &vtpb.Node{Data: numbered(i).GetPayload()}
				if err := conn.Invoke(t.Context(), "/godwit.test.vt.Nodes/Unary", request, &replies[i]); err != nil {
					t.Error(err)
				}
				clear(request.Data)
			})
		}
		callers.Wait()
		for i := range replies {
			if !bytes.Equal(replies[i].GetData(), numbered(i).GetPayload()) {
				t.Errorf("reply %d is not what was sent", i)
			}
		}
	})
}

func TestLargeFieldsMayLieAnywhereAndGrow(t *testing.T) {
	large := numbered(5).GetPayload()
	requests := []*vtpb.Node{
		{Text: "before", Data: large, Texts: []string{"after"}},
		{Texts: tree(0).GetTexts(), Child: &vtpb.Node{Child: &vtpb.Node{Data: large}}, Fixed: 1},
		{Text: strings.Repeat("t", 100_000), Blobs: map[bool][]byte{true: large}, Data: large[:70_000]},
	}
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		conn := p.Connect(t, answering(func(request *vtpb.Node) *vtpb.Node {
			_ = append(request.GetData(), "must not reach the next field"...)
			return request
		}))
		for i, request := range requests {
			if !proto.Equal(call(t, conn, request), request) {
				t.Errorf("reply %d is not what was sent", i)
			}
		}
	})
}
