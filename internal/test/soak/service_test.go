package soak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/demo/echopb"
)

// A service plays the server's part of each plan.
type service struct {
	echopb.UnimplementedEchoServer
	*ledger
}

func (s service) begin(ctx context.Context) (*plan, error) {
	ids := metadata.ValueFromIncomingContext(ctx, idKey)
	id, err := strconv.ParseUint(strings.Join(ids, ","), 10, 64)
	if err != nil {
		s.failf("a handler got the metadata %q", ids)
		return nil, err
	}
	md := metadata.Pairs(idKey, ids[0])
	_, _ = grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md) // the call may have been cancelled; if not, the client checks
	return newPlan(id), nil
}

func (s service) check(p *plan, got []*echopb.Message, whole bool) {
	if err := verify(got, p.requests, whole); err != nil {
		s.failf("the handler of %v: %v", p, err)
	}
}

func (s service) receive(p *plan, recv func() (*echopb.Message, error)) error {
	got, err := receiveAll(p.serverPause, recv)
	s.check(p, got, err == nil)
	return err
}

// receiveAll returns a nil error at the stream's proper end.
func receiveAll(pause time.Duration, recv func() (*echopb.Message, error)) ([]*echopb.Message, error) {
	var got []*echopb.Message
	for {
		time.Sleep(pause)
		m, err := recv()
		if errors.Is(err, io.EOF) {
			return got, nil
		} else if err != nil {
			return got, err
		}
		got = append(got, m)
	}
}

func sendAll(pieces []piece, send func(*echopb.Message) error) error {
	for _, piece := range pieces {
		if err := send(piece.message()); err != nil {
			return err
		}
	}
	return nil
}

func (s service) Unary(ctx context.Context, request *echopb.Message) (*echopb.Message, error) {
	p, err := s.begin(ctx)
	if err != nil {
		return nil, err
	}
	time.Sleep(p.serverPause)
	s.check(p, []*echopb.Message{request}, true)
	return p.replies[0].message(), p.outcome()
}

func (s service) ServerStream(request *echopb.Message, stream grpc.ServerStreamingServer[echopb.Message]) error {
	if slices.Contains(metadata.ValueFromIncomingContext(stream.Context(), idKey), siegeID) {
		return flood(stream)
	}
	p, err := s.begin(stream.Context())
	if err != nil {
		return err
	}
	defer s.check(p, []*echopb.Message{request}, true)
	if err := sendAll(p.replies, stream.Send); err != nil {
		return err
	}
	return p.outcome()
}

func (s service) ClientStream(stream grpc.ClientStreamingServer[echopb.Message, echopb.Message]) error {
	p, err := s.begin(stream.Context())
	if err != nil {
		return err
	}
	if err := s.receive(p, stream.Recv); err != nil {
		return err
	}
	if p.fails {
		return p.outcome()
	}
	return stream.SendAndClose(p.replies[0].message())
}

func (s service) Bidi(stream grpc.BidiStreamingServer[echopb.Message, echopb.Message]) error {
	p, err := s.begin(stream.Context())
	if err != nil {
		return err
	}
	sent := make(chan error)
	go func() { sent <- sendAll(p.replies, stream.Send) }()
	return cmp.Or(s.receive(p, stream.Recv), <-sent, p.outcome())
}

// ServeHTTP plays a unary plan as an ordinary route, with bare payloads.
func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id, err := strconv.ParseUint(r.Header.Get(idKey), 10, 64)
	if err != nil {
		s.failf("the route got %s %s with %v", r.Method, r.URL, r.Header)
		return
	}
	p := newPlan(id)
	time.Sleep(p.serverPause)
	body, err := io.ReadAll(r.Body)
	if want := p.requests[0].message().GetPayload(); !bytes.HasPrefix(want, body) || err == nil && len(body) < len(want) {
		s.failf("the route of %v got the wrong body: %d bytes (%.16x), want %d (%.16x)", p, len(body), body, len(want), want)
	}
	w.Header().Set(idKey, p.name())
	_, _ = w.Write(p.replies[0].message().GetPayload()) // the client checks
}
