package client

import (
	"reflect"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/observe"
)

// report tells the stats handlers of an event, unless they have had End.
func (a *attempt) report(event stats.RPCStats) {
	if !a.finished.Load() {
		a.deliver(event)
	}
}

func (a *attempt) deliver(event stats.RPCStats) {
	for _, handler := range a.call.stats {
		handler.HandleRPC(a.ctx, event)
	}
}

func (a *attempt) reportBegin(transparent bool) {
	c := a.call
	a.began = time.Now()
	a.observations = a.room[:0]
	info := stats.RPCTagInfo{FullMethodName: c.method, FailFast: !c.waitForReady, NameResolutionDelay: c.waitedForResolver}
	for _, handler := range c.client.cfg.Channel.Stats {
		observer := observe.Of(handler)
		if observer == nil {
			a.ctx = handler.TagRPC(a.ctx, new(info))
			continue
		}
		ctx, observation := observer.Begin(a.ctx, observe.Call{RPCTagInfo: info, Known: c.staticMethod})
		a.ctx = ctx
		if observation != nil {
			a.observations = append(a.observations, observation)
		}
	}
	if len(c.stats) == 0 {
		return
	}
	a.report(&stats.Begin{
		Client: true, BeginTime: a.began, FailFast: !c.waitForReady,
		IsClientStream: c.kind.ClientStreams, IsServerStream: c.kind.ServerStreams,
		IsTransparentRetryAttempt: transparent,
	})
}

func (a *attempt) endObservations(err error) {
	outcome := observe.Outcome{Err: err, Elapsed: time.Since(a.began), Sent: a.bytesSent.Load(), Received: a.bytesReceived.Load()}
	if a.exchange != nil {
		outcome.Server = a.conn.Remote
	}
	for _, observation := range a.observations {
		observation.End(a.ctx, outcome)
	}
}

func (a *attempt) reportOutHeader(picked metadata.MD) {
	c := a.call
	a.ctx = peer.NewContext(a.ctx, new(a.conn.Peer))
	header, _ := metadata.FromOutgoingContext(a.ctx)
	if header == nil || picked != nil {
		header = metadata.Join(header, picked)
	}
	header.Set("user-agent", c.client.cfg.Channel.UserAgent)
	event := &stats.OutHeader{
		Client: true, FullMethod: c.method, Compression: c.compression, Header: header,
		RemoteAddr: a.conn.Peer.Addr, LocalAddr: a.conn.Peer.LocalAddr,
	}
	if hasAuthorityField {
		reflect.ValueOf(event).Elem().FieldByIndex(authorityField.Index).SetString(a.host)
	}
	a.report(event)
}

// The event has this field from grpc-go 1.85.
var authorityField, hasAuthorityField = reflect.TypeFor[stats.OutHeader]().FieldByName("Authority")

// A sent describes a request message to stats handlers.
type sent struct {
	message            any
	length, compressed int
	loan               *loan // nil unless attempts may outlive the caller's wait
}

// A loan is a hedged unary call's use of its request, which ends when it returns.
type loan struct {
	mu    sync.RWMutex // held for reading while stats handlers have the request
	ended bool
}

func (l *loan) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

func (a *attempt) reportOutPayload(m sent) {
	if a.call.observed {
		a.bytesSent.Add(int64(m.compressed))
	}
	if len(a.call.stats) == 0 {
		return
	}
	if m.loan != nil {
		m.loan.mu.RLock()
		defer m.loan.mu.RUnlock()
		if m.loan.ended {
			return
		}
	}
	a.report(&stats.OutPayload{
		Client: true, SentTime: time.Now(), Payload: m.message,
		Length: m.length, CompressedLength: m.compressed, WireLength: m.compressed + envelope.PrefixLen,
	})
}

func (a *attempt) reportInHeader() {
	if header := a.header(); header != nil {
		a.report(&stats.InHeader{Client: true, Header: header, Compression: a.compression, WireLength: a.grpc.HeaderWireLen()})
	}
}

func (a *attempt) reportInTrailer() {
	a.report(&stats.InTrailer{Client: true, Trailer: a.trailer(), WireLength: a.grpc.TrailerWireLen()})
}
