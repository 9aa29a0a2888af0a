package client

import (
	"context"
	"sync"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A unary is all the memory of one unary call. The call runs on its caller's
// goroutine and shows users none of this, so it is reused (BenchmarkClientUnary).
type unary struct {
	call    call
	attempt attempt
	results [4]grpc.CallOption
	fields  [8]stream.Field
	request codec.Memo // encodes it for each attempt
	size    int        // of the encoded request
}

var unaries = sync.Pool{New: func() any { return new(unary) }}

func (c *Client) invoke(ctx context.Context, s *start, request, reply any) error {
	u, _ := unaries.Get().(*unary)
	u.call.results = u.results[:0]
	err := u.call.begin(ctx, c, s)
	switch {
	case err != nil:
		u.call.end(nil, err)
	case u.call.hedging != nil:
		return invokeHedged(&u.call, request, reply) // its goroutines may outlive it, so u is not reused
	default:
		err = u.run(request, reply)
		u.call.end(&u.attempt, err)
	}
	u.request.Free()
	*u = unary{}
	unaries.Put(u)
	return err
}

func (u *unary) run(request, reply any) error {
	c, a := &u.call, &u.attempt
	if err := c.interrupted(); err != nil {
		return err
	}
	u.request.Codec = c.codec
	var retrier retrier
	for {
		a.begin(c.ctx, c, retrier.retries, retrier.transparent)
		err := u.ask(request)
		if err == nil {
			err = a.recvOnly(reply)
			a.finish(err)
			return err
		}
		a.finish(err)
		if u.size > c.retryBuffer && a.fate == failed && a.exchange != nil {
			return err
		}
		delay, err := retrier.after(a, err)
		if err == nil {
			err = c.pause(delay)
		}
		if err != nil {
			return err
		}
		*a = attempt{}
	}
}

// ask sends the request and waits for a reply to begin.
func (u *unary) ask(request any) error {
	a := &u.attempt
	picked, err := a.pick()
	if err != nil {
		return err
	}
	encoded, err := u.call.encode(&u.request, request)
	if err != nil {
		a.fate = final
		return err
	}
	u.size = encoded.Buf.Len()
	if err := a.open(picked, u.fields[:0], protocol.Part{Message: encoded.Buf, Compressed: encoded.Compressed, End: true}); err != nil {
		return err
	}
	a.reportOutPayload(sent{message: request, length: encoded.Length, compressed: u.size})
	return a.awaitResponse()
}

func invokeHedged(c *call, request, reply any) error {
	s := &clientStream{call: *c, loan: new(loan)}
	defer s.loan.end()
	if err := s.start(); err != nil {
		return err
	}
	if err := s.SendMsg(request); err != nil {
		return err
	}
	return s.RecvMsg(reply)
}
