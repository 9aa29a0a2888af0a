// Package client is the client's side of a call: options, credentials, attempts
// and their repetition, stats and status. It gets connections from a channel and
// speaks through a protocol, and knows no transport.
package client

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/protocol"
)

// A Config is everything that dial options can set.
type Config struct {
	Channel channel.Config

	Protocol     protocol.Client
	CallOptions  []grpc.CallOption
	DisableRetry bool
	// The interceptor of each kind, if set, runs before its chain.
	Unary       grpc.UnaryClientInterceptor
	UnaryChain  []grpc.UnaryClientInterceptor
	Stream      grpc.StreamClientInterceptor
	StreamChain []grpc.StreamClientInterceptor

	// These come only from a stock client.
	Facade                   *adopt.Facade
	Compressor, Decompressor encoding.Compressor // of requests, and of replies that name it

	// Wire is read by the root package, which chooses Protocol and
	// Channel.Speak from it.
	Wire Wire
	// Errs holds what was wrong with the options.
	Errs []error
}

// An Option changes a Config. Its method is unexported, which keeps Config out of
// the public API.
type Option interface {
	apply(*Config)
}

// An OptionFunc is an Option.
type OptionFunc func(*Config)

func (f OptionFunc) apply(c *Config) { f(c) }

// Apply applies an option, unless it is nil.
func (c *Config) Apply(o Option) {
	if o != nil {
		o.apply(c)
	}
}

// A Wire is the user's choice of protocol and transport.
type Wire struct {
	Protocol             int // a godwit.Protocol
	TwirpPrefix          *string
	PathPrefix           string // empty, or with a slash at its start and none at its end
	HTTP1, HTTPGet, Lean bool
	InProcess            func() (net.Conn, error)
	TLS                  *tls.Config

	StreamWindow, ConnWindow int
	MaxHeaderListSize        int
}

// A Client makes calls on one channel. It is safe for concurrent use.
type Client struct {
	channel  *channel.Channel
	cfg      *Config
	accept   string // the compressors that replies may use
	protobuf codec.Codec
	openers  openerCache
	// listeners are the stats handlers that are sent events. The others are observers.
	listeners []stats.Handler
	// Each chain of interceptors is nil if it is empty.
	unary  grpc.UnaryInvoker
	stream grpc.Streamer
	tally  *adopt.Tally
	// standIn is what interceptors are given. It is nil if there are none.
	standIn *grpc.ClientConn

	stockMu  sync.Mutex       // guards the fields below
	stock    *grpc.ClientConn // nil until it is needed
	stockErr error            // why it only passes calls on
}

// New returns a client with an idle channel. It keeps cfg.
func New(target string, cfg *Config) (*Client, error) {
	c := &Client{cfg: cfg, accept: codec.Compressors(), protobuf: codec.Lookup("")}
	c.listeners = observe.Others(cfg.Channel.Stats)
	cfg.Channel.Direct = func(conn func() *channel.ReadyConn) grpc.ClientConnInterface { return direct{c, conn} }
	if err := new(settings).apply(cfg.CallOptions); err != nil {
		return nil, err
	}
	var err error
	c.channel, err = channel.New(target, &cfg.Channel)
	if err != nil {
		return nil, err
	}
	c.unary, c.stream = c.chainUnary(), c.chainStream()
	if cfg.Facade != nil {
		c.stock, c.tally = cfg.Facade.Conn, cfg.Facade.Tally
	}
	if c.unary != nil || c.stream != nil {
		// A stand-in that cannot show the client's state still serves interceptors.
		c.standIn, err = c.Stock()
		if c.standIn == nil {
			_ = c.channel.Close()
			return nil, err
		}
	}
	if cfg.Facade != nil {
		c.attach(cfg.Facade)
	}
	return c, nil
}

// Channel returns the client's channel.
func (c *Client) Channel() *channel.Channel { return c.channel }

// Close ends every call and closes the channel.
func (c *Client) Close() error {
	err := c.channel.Close()
	c.stockMu.Lock()
	stock := c.stock
	c.stockMu.Unlock()
	if stock != nil && err == nil {
		_ = stock.Close() // It fails only if its user is closing it too.
	}
	return err
}

// Invoke makes a unary call.
func (c *Client) Invoke(ctx context.Context, method string, request, reply any, opts []grpc.CallOption) error {
	if c.unary != nil {
		return c.unary(ctx, method, request, reply, c.standIn, c.withDefaults(opts)...)
	}
	return c.invoke(ctx, &start{method: method, defaults: c.cfg.CallOptions, opts: opts}, request, reply)
}

// NewStream starts a streaming call.
func (c *Client) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts []grpc.CallOption) (grpc.ClientStream, error) {
	if c.stream != nil {
		return c.stream(ctx, desc, c.standIn, method, c.withDefaults(opts)...)
	}
	return c.newStream(ctx, &start{method: method, kind: kindOf(desc), defaults: c.cfg.CallOptions, opts: opts})
}

func (c *Client) withDefaults(opts []grpc.CallOption) []grpc.CallOption {
	if len(c.cfg.CallOptions) == 0 {
		return opts
	}
	return slices.Concat(c.cfg.CallOptions, opts)
}

func kindOf(desc *grpc.StreamDesc) protocol.Kind {
	return protocol.Kind{ClientStreams: desc.ClientStreams, ServerStreams: desc.ServerStreams}
}

// A direct makes the channel's own calls on one connection. They meet no
// interceptor, stats handler or service config, and do not hold off idleness.
type direct struct {
	client *Client
	conn   func() *channel.ReadyConn
}

func (d direct) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	return d.client.invoke(ctx, &start{method: method, opts: opts, pinned: d.conn}, request, reply)
}

func (d direct) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return d.client.newStream(ctx, &start{method: method, kind: kindOf(desc), opts: opts, pinned: d.conn})
}
