package caller

import (
	"reflect"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/envelope"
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
	info := &stats.RPCTagInfo{FullMethodName: c.method, FailFast: !c.waitForReady, NameResolutionDelay: c.waitedForResolver}
	for _, handler := range c.stats {
		a.ctx = handler.TagRPC(a.ctx, info)
	}
	a.report(&stats.Begin{
		Client: true, BeginTime: a.began, FailFast: !c.waitForReady,
		IsClientStream: c.kind.ClientStreams, IsServerStream: c.kind.ServerStreams,
		IsTransparentRetryAttempt: transparent,
	})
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
}

func (a *attempt) reportOutPayload(m sent) {
	if len(a.call.stats) > 0 {
		a.report(&stats.OutPayload{
			Client: true, SentTime: time.Now(), Payload: m.message,
			Length: m.length, CompressedLength: m.compressed, WireLength: m.compressed + envelope.PrefixLen,
		})
	}
}

func (a *attempt) reportInHeader() {
	if header := a.header(); header != nil {
		a.report(&stats.InHeader{Client: true, Header: header, Compression: a.compression, WireLength: a.grpc.HeaderWireLen()})
	}
}

func (a *attempt) reportInTrailer() {
	a.report(&stats.InTrailer{Client: true, Trailer: a.trailer(), WireLength: a.grpc.TrailerWireLen()})
}
