package client

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel"
)

// Stock returns the client as a *grpc.ClientConn. If grpc-go's layout is unknown it
// returns that as an error, with a connection that has the client's target and
// passes calls on, and does no more.
func (c *Client) Stock() (*grpc.ClientConn, error) {
	c.stockMu.Lock()
	defer c.stockMu.Unlock()
	if c.stock != nil {
		return c.stock, c.stockErr
	}
	if c.channel.Context().Err() != nil {
		return nil, channel.ErrClosed
	}
	stock, err := c.newStandIn()
	if err != nil {
		return nil, err
	}
	facade, err := adopt.NewFacade(stock)
	if err == nil {
		c.attach(facade)
	}
	c.stock, c.stockErr = stock, err
	return stock, err
}

func (c *Client) attach(facade *adopt.Facade) {
	facade.Attach(engine{c}, c.channel.Target())
	c.channel.Observe(facade)
}

// ClientOf returns the client behind an open *grpc.ClientConn, or nil.
func ClientOf(stock *grpc.ClientConn) *Client {
	found, _ := adopt.EngineOf(stock).(engine)
	return found.Client
}

// An engine is a client as its facade drives it.
type engine struct{ *Client }

func (e engine) Wake()         { _ = e.channel.Wake() } // Calls report a failure.
func (e engine) Connect()      { e.channel.Connect() }
func (e engine) ResetBackoff() { e.channel.ResetBackoff() }
func (e engine) Close() error  { return e.channel.Close() }

func (c *Client) newStandIn() (*grpc.ClientConn, error) {
	target := c.channel.Target()
	if c.cfg.Channel.Verbatim {
		target = c.channel.Parsed().String()
	}
	return grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithResolvers(noResolver(c.channel.Parsed().URL.Scheme)),
		grpc.WithNoProxy(),
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return c.Invoke(ctx, method, request, reply, opts)
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			return c.NewStream(ctx, desc, method, opts)
		}),
	)
}

// A noResolver takes the place of its scheme's resolver for the stand-in.
type noResolver string

func (r noResolver) Scheme() string { return string(r) }

func (noResolver) Build(resolver.Target, resolver.ClientConn, resolver.BuildOptions) (resolver.Resolver, error) {
	return nil, errors.New("the *grpc.ClientConn that Godwit gives to interceptors has no connections of its own")
}
