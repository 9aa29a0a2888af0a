package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
)

// A reply is all that a client got.
type reply struct {
	messages []*echopb.Message
	ids      []string // under idKey, in the header and trailers
	err      error
}

var errStuck = errors.New("the call is stuck")

// play makes one call and judges it.
func (w *way) play(p *plan) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer time.AfterFunc(patience, func() { cancel(errStuck) }).Stop()
	if p.cancelAfter > 0 {
		defer time.AfterFunc(p.cancelAfter, func() { cancel(nil) }).Stop()
	}
	if p.timeout > 0 {
		var stop func()
		ctx, stop = context.WithTimeout(ctx, p.timeout)
		defer stop()
	}
	ledger := w.site.ledger
	outcome, err := w.judge(p, w.call(ctx, p))
	if cause := context.Cause(ctx); errors.Is(cause, errStuck) {
		err = cause
	}
	if err != nil {
		ledger.failf("%s, %s: %v: %v", w.site.name, w.name, p, err)
		return
	}
	ledger.count(outcome)
	if outcome == completed {
		ledger.count(w.title())
	}
}

func (w *way) title() string { return w.site.name + ", " + w.name }

// The ways in which a call may end.
const (
	completed = "completed"
	cancelled = "cancelled"
	timedOut  = "timed out"
	lost      = "lost to a cut or restart"
	shed      = "shed"
	crossed   = "crossed the close of an idle HTTP/1.1 connection"
)

func (w *way) judge(p *plan, r reply) (outcome string, _ error) {
	if slices.ContainsFunc(r.ids, func(id string) bool { return id != p.name() }) {
		return "", fmt.Errorf("got the metadata of calls %q", r.ids)
	}
	got, want := status.Convert(r.err), status.Convert(p.outcome())
	switch code := got.Code(); {
	case code == want.Code() && got.Message() == want.Message():
		if len(r.ids) == 0 {
			return "", errors.New("got no metadata")
		}
		streamed := p.kind == serverStream || p.kind == bidi
		return completed, verify(r.messages, p.replies, streamed || !p.fails)
	case code == codes.Canceled && p.cancelAfter > 0:
		outcome = cancelled
	case code == codes.DeadlineExceeded && p.timeout > 0:
		outcome = timedOut
	case (code == codes.Unavailable || code == codes.Canceled) && w.site.weather == stormy: // a stop cancels handlers
		outcome = lost
	case (code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.Canceled) && w.site.weather == besieged:
		outcome = shed // A call that pauses may be taken for a stalled one.
	case code == codes.Unavailable && w.site.weather == ageing && strings.HasSuffix(w.name, "HTTP/1.1"):
		outcome = crossed
	default:
		return "", fmt.Errorf("ended with %v: %q", code, got.Message())
	}
	return outcome, verify(r.messages, p.replies, false)
}

var streamMethods = [kinds]string{
	serverStream: echopb.Echo_ServerStream_FullMethodName,
	clientStream: echopb.Echo_ClientStream_FullMethodName,
	bidi:         echopb.Echo_Bidi_FullMethodName,
}

// rpcCaller makes calls on conn. sendFailed, which may be nil, is given a way to cancel
// a stream whose Send has failed.
func rpcCaller(conn grpc.ClientConnInterface, sendFailed func(context.CancelFunc)) func(context.Context, *plan) reply {
	return func(ctx context.Context, p *plan) (r reply) {
		ctx = metadata.AppendToOutgoingContext(ctx, idKey, p.name())
		options := []grpc.CallOption{grpc.WaitForReady(true)}
		if p.gzip {
			options = append(options, grpc.UseCompressor(gzip.Name))
		}
		if p.kind != unary {
			return callStream(ctx, conn, p, options, sendFailed)
		}
		var header, trailer metadata.MD
		m, err := echopb.NewEchoClient(conn).Unary(ctx, p.requests[0].message(), append(options, grpc.Header(&header), grpc.Trailer(&trailer))...)
		if r.ids, r.err = metadata.Join(header, trailer)[idKey], err; err == nil {
			r.messages = append(r.messages, m)
		}
		return r
	}
}

func callStream(ctx context.Context, conn grpc.ClientConnInterface, p *plan, options []grpc.CallOption, sendFailed func(context.CancelFunc)) (r reply) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	desc := &grpc.StreamDesc{ClientStreams: p.kind != serverStream, ServerStreams: p.kind != clientStream}
	raw, err := conn.NewStream(ctx, desc, streamMethods[p.kind], options...)
	if err != nil {
		return reply{err: err}
	}
	stream := &grpc.GenericClientStream[echopb.Message, echopb.Message]{ClientStream: raw}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if sendAll(p.requests, stream.Send) == nil { // Recv has the reason for a failure
			_ = stream.CloseSend()
		} else if sendFailed != nil {
			sendFailed(cancel)
		}
	}()
	if p.kind != bidi {
		<-sent
	}
	r.messages, r.err = receiveAll(p.clientPause, stream.Recv)
	<-sent
	header, _ := stream.Header() // r.err has its error
	r.ids = metadata.Join(header, stream.Trailer())[idKey]
	return r
}

func routeCaller(client *http.Client, url string) func(context.Context, *plan) reply {
	return func(ctx context.Context, p *plan) reply {
		body, ids, err := post(ctx, client, url, p)
		switch {
		case err == nil:
			return reply{[]*echopb.Message{{Text: p.replies[0].label, Payload: body}}, ids, p.outcome()}
		case ctx.Err() != nil:
			return reply{err: status.FromContextError(ctx.Err()).Err()}
		}
		return reply{err: status.Error(codes.Unavailable, err.Error())}
	}
}

func post(ctx context.Context, client *http.Client, url string, p *plan) (body []byte, ids []string, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(p.requests[0].message().GetPayload()))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set(idKey, p.name())
	response, err := client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	time.Sleep(p.clientPause)
	body, err = io.ReadAll(response.Body)
	return body, response.Header.Values(idKey), err
}
