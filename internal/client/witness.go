package client

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/meter"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A Witness is the call option through which an adapter sees and says more than
// gRPC's interfaces allow. It serves one call, and grpc-go ignores it. Other calls
// have a nil Witness, on which the unexported methods do nothing of their own.
type Witness struct {
	grpc.EmptyCallOption
	meter.Meter

	// These are set before the call starts.
	DeclaredFree bool           // the method is free of side effects
	Host         string         // if set, it is sent as the authority
	Fields       []stream.Field // sent unchecked; a user-agent replaces the client's

	mu     sync.Mutex // guards report
	report Report
}

// A Report describes the attempt that decided a call, as far as it has come.
type Report struct {
	Plan
	Peer peer.Peer
	// Each head is nil until it has been sent or received.
	Request, Response *stream.Head
	ReplyCompression  string
	// Trailers are those of gRPC or gRPC-Web as they arrived, once the call has ended.
	Trailers []stream.Field
}

// A Plan says how a call is sent.
type Plan struct {
	Protocol  protocol.Name
	HTTPMajor int // 1, 2 or 3; the lean transport counts as 2
	Authority string
	Codec     string
	// Compression names the compressor of requests, or is "identity".
	Compression string

	codec       codec.Codec
	compressor  encoding.Compressor
	intercepted bool
}

// Plan returns how a call with opts is sent, unless an interceptor changes them.
func (c *Client) Plan(opts []grpc.CallOption) (Plan, error) {
	planned := call{client: c}
	if err := cmp.Or(planned.apply(c.cfg.CallOptions), planned.apply(opts)); err != nil {
		return Plan{}, err
	}
	if err := planned.chooseEncoding(); err != nil {
		return Plan{}, err
	}
	return planned.plan(c.channel.Authority()), nil
}

func (c *call) plan(authority string) Plan {
	return Plan{
		Protocol: c.client.cfg.Protocol.Protocol(), HTTPMajor: c.client.cfg.httpMajor(), Authority: authority,
		Codec: cmp.Or(c.subtype, "proto"), Compression: meter.NameOf(c.compressor),
		codec: c.codec, compressor: c.compressor, intercepted: c.client.unary != nil,
	}
}

func (c *Config) httpMajor() int {
	switch {
	case c.Wire.HTTP1:
		return 1
	case c.Channel.Transport != nil:
		return 3
	}
	return 2
}

// MeasureRequest records the sizes of a unary request before its call starts.
// direct says that nothing stands between the adapter and the client.
func (w *Witness) MeasureRequest(p Plan, request any, direct bool) {
	w.Measure(p.codec, p.compressor, request, direct && !p.intercepted)
}

// Report returns what is known so far. Its Request is nil if nothing was sent.
func (w *Witness) Report() Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.report
}

func (w *Witness) encode(c codec.Codec, compressor encoding.Compressor, request any) (codec.Encoded, error) {
	if w == nil {
		return codec.EncodeWithGap(c, compressor, request)
	}
	return w.Encode(c, compressor, request)
}

// watch returns the connection on which an attempt opens its stream.
func (w *Witness) watch(a *attempt, conn stream.ClientConn) stream.ClientConn {
	if w == nil {
		return conn
	}
	a.watched = &watchedConn{ClientConn: conn, witness: w, opened: Report{Plan: a.call.plan(a.conn.Authority), Peer: a.conn.Peer}}
	return a.watched
}

// noteReply records a reply that had length bytes once decompressed.
func (w *Witness) noteReply(a *attempt, message protocol.Message, length int) {
	if w == nil {
		return
	}
	w.NoteReceived(message, length)
	w.noteProgress(a.newReport())
}

// noteProgress keeps an attempt's report, until the first reply has settled which
// attempt counts.
func (w *Witness) noteProgress(report Report) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.report.Response == nil {
		w.report = report
	}
}

// noteEnd records the call's last attempt, which may be nil.
func (w *Witness) noteEnd(last *attempt) {
	if w == nil || last == nil || last.exchange == nil {
		return
	}
	report := last.newReport()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.report = report
}

func (a *attempt) newReport() Report {
	report := a.watched.opened
	if a.answered.Load() {
		report.Response = a.watched.stream.response.Load()
		// A response that is only a status may still name a compressor.
		report.ReplyCompression = cmp.Or(a.compression, report.Response.Get("grpc-encoding"), encoding.Identity)
	}
	exchange, hasTrailers := a.exchange.(interface{ TrailerFields() []stream.Field })
	if hasTrailers && a.ended.Load() {
		report.Trailers = exchange.TrailerFields()
	}
	return report
}

// A watchedConn opens the stream of one attempt, and keeps its heads.
type watchedConn struct {
	stream.ClientConn
	witness *Witness
	opened  Report // what is known before the response
	stream  watchedStream
}

func (c *watchedConn) Open(ctx context.Context, first stream.Batch) (stream.Client, error) {
	first.Head = c.witness.amend(first.Head)
	c.opened.Request = first.Head
	opened, err := c.ClientConn.Open(ctx, first)
	if err != nil {
		return nil, err
	}
	c.stream.Client = opened
	c.witness.noteProgress(c.opened)
	return &c.stream, nil
}

// amend returns a request's head with the adapter's Host and Fields.
func (w *Witness) amend(head *stream.Head) *stream.Head {
	if w.Host == "" && len(w.Fields) == 0 {
		return head
	}
	amended := *head
	amended.Authority = cmp.Or(w.Host, head.Authority)
	amended.Fields = slices.Clone(head.Fields)
	isUserAgent := func(f stream.Field) bool { return f.Name == "user-agent" }
	if slices.ContainsFunc(w.Fields, isUserAgent) {
		amended.Fields = slices.DeleteFunc(amended.Fields, isUserAgent)
	}
	amended.Fields = append(amended.Fields, w.Fields...)
	return &amended
}

type watchedStream struct {
	stream.Client
	response atomic.Pointer[stream.Head]
}

func (s *watchedStream) Response() (head *stream.Head, bare bool, err error) {
	head, bare, err = s.Client.Response()
	s.response.Store(head)
	return head, bare, err
}

// TrailersWireLen keeps the stream's optional method visible to stats handlers.
func (s *watchedStream) TrailersWireLen() int {
	if sized, ok := s.Client.(interface{ TrailersWireLen() int }); ok {
		return sized.TrailersWireLen()
	}
	return 0
}
