package client

import (
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/adopt"
)

func (c *Client) chainUnary() grpc.UnaryInvoker {
	chain := c.cfg.UnaryChain
	if c.cfg.Unary != nil {
		chain = append([]grpc.UnaryClientInterceptor{c.cfg.Unary}, chain...)
	}
	if len(chain) == 0 {
		return nil
	}
	joined := grpc.UnaryInvoker(c.invokeOn)
	for _, interceptor := range slices.Backward(chain) {
		next := joined
		joined = func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, opts ...grpc.CallOption) error {
			return interceptor(ctx, method, request, reply, cc, next, opts...)
		}
	}
	return joined
}

func (c *Client) chainStream() grpc.Streamer {
	chain := c.cfg.StreamChain
	if c.cfg.Stream != nil {
		chain = append([]grpc.StreamClientInterceptor{c.cfg.Stream}, chain...)
	}
	if len(chain) == 0 {
		return nil
	}
	joined := grpc.Streamer(c.newStreamOn)
	for _, interceptor := range slices.Backward(chain) {
		next := joined
		joined = func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			return interceptor(ctx, desc, cc, method, next, opts...)
		}
	}
	return joined
}

// behind returns the client that makes the calls of cc, or nil if grpc-go does. An
// interceptor may hand on another connection than it was given, as for failover. As
// in grpc-go, the call then meets neither that one's interceptors nor its default options.
func (c *Client) behind(cc *grpc.ClientConn) *Client {
	if cc == c.standIn || cc == nil {
		return c
	}
	return ClientOf(cc)
}

func (c *Client) invokeOn(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, opts ...grpc.CallOption) error {
	if client := c.behind(cc); client != nil {
		return client.invoke(ctx, &start{method: method, opts: opts}, request, reply)
	}
	return adopt.Stock().Invoke(ctx, method, request, reply, cc, opts...)
}

func (c *Client) newStreamOn(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	if client := c.behind(cc); client != nil {
		return client.newStream(ctx, &start{method: method, kind: kindOf(desc), opts: opts})
	}
	return adopt.Stock().NewStream(ctx, desc, cc, method, opts...)
}
