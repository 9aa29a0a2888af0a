package godwit

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
)

// A ClientConn makes calls to one target, over as many connections as its
// balancer wants. Generated clients take it as their grpc.ClientConnInterface.
// It is safe for concurrent use.
type ClientConn struct {
	engine *client.Client
}

var _ grpc.ClientConnInterface = (*ClientConn)(nil)

// NewClient returns a client for target: "host:port", or a URI whose scheme is
// dns, unix, unix-abstract, passthrough or that of a registered resolver. It
// does no I/O; the first call, or Connect, starts connecting. A malformed
// target, option or service config is an error.
func NewClient(target string, opts ...DialOption) (*ClientConn, error) {
	cfg := &client.Config{Channel: channel.DefaultConfig()}
	cfg.Channel.UserAgent = userAgent
	engine, err := newClient(target, cfg, opts)
	if err != nil {
		return nil, fmt.Errorf("godwit: %w", err)
	}
	return &ClientConn{engine}, nil
}

func newClient(target string, cfg *client.Config, opts []DialOption) (*client.Client, error) {
	for _, opt := range opts {
		cfg.Apply(opt)
	}
	if err := errors.Join(append(cfg.Errs, chooseWire(cfg))...); err != nil {
		return nil, err
	}
	return client.New(target, cfg)
}

// GRPCConn returns the client as a *grpc.ClientConn, for gateways, exporters and
// old stubs that demand one. The two share their calls, their state and Close. It
// fails after Close, and with a grpc-go whose private layout is unknown.
func (cc *ClientConn) GRPCConn() (*grpc.ClientConn, error) {
	stock, err := cc.engine.Stock()
	if err != nil {
		return nil, fmt.Errorf("godwit: %w", err)
	}
	return stock, nil
}

// Invoke makes a unary call. Generated clients call it.
func (cc *ClientConn) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	return cc.engine.Invoke(ctx, method, args, reply, opts)
}

// NewStream starts a streaming call. Generated clients call it. The stream holds
// resources until RecvMsg returns an error, ctx ends or the client is closed.
func (cc *ClientConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return cc.engine.NewStream(ctx, desc, method, opts)
}

// Close ends every call with code Canceled, and returns once the resolver, the
// balancer and every connection are closed. A second Close returns an error.
func (cc *ClientConn) Close() error { return cc.engine.Close() }

// Connect makes an idle client start connecting. It waits only for the resolver to be built.
func (cc *ClientConn) Connect() { cc.engine.Channel().Connect() }

// GetState returns the client's connectivity.
func (cc *ClientConn) GetState() connectivity.State { return cc.engine.Channel().State() }

// WaitForStateChange waits until the state is other than from. It returns false
// if ctx ends first.
func (cc *ClientConn) WaitForStateChange(ctx context.Context, from connectivity.State) bool {
	return cc.engine.Channel().WaitForStateChange(ctx, from)
}

// ResetConnectBackoff makes addresses that are waiting to reconnect try at once.
func (cc *ClientConn) ResetConnectBackoff() { cc.engine.Channel().ResetBackoff() }

// Target returns the target given to NewClient.
func (cc *ClientConn) Target() string { return cc.engine.Channel().Target() }

// CanonicalTarget returns the target as a URI, such as "dns:///host:443".
func (cc *ClientConn) CanonicalTarget() string { return cc.engine.Channel().Parsed().String() }
