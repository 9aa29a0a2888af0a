package godwit

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
)

// NewClientConn is grpc.NewClient on Godwit's engine, with grpc-go's options and
// defaults. Every method of the result reports or controls that engine.
//
// If the target or an option needs something that the engine lacks, it logs one
// warning to grpclog and returns grpc-go's own client. [ClientOf] then returns the
// cause as an error.
func NewClientConn(target string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	stock, err := grpc.NewClient(target, opts...)
	if err != nil {
		return nil, err
	}
	if _, _, err := adoptClient(stock, target); err != nil {
		warnOfStockClient(target, err)
	}
	return stock, nil
}

// Dial is grpc.Dial on Godwit's engine; see [DialContext].
func Dial(target string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	return DialContext(context.Background(), target, opts...)
}

// DialContext is grpc.DialContext on Godwit's engine. Unlike [NewClientConn] it
// starts connecting at once, hands a target with no scheme to the dialer unresolved,
// and obeys grpc.WithBlock, WithTimeout, WithReturnConnectionError and
// FailOnNonTempDialError.
func DialContext(ctx context.Context, target string, opts ...grpc.DialOption) (*grpc.ClientConn, error) {
	stock, err := newDialClient(target, opts)
	if err != nil {
		return nil, err
	}
	engine, blocking, err := adoptClient(stock, target)
	if err != nil {
		_ = stock.Close() // It was never used.
		warnOfStockClient(target, err)
		return grpc.DialContext(ctx, target, opts...) //nolint:staticcheck // It is what this function stands for.
	}
	err = engine.Channel().Wake()
	if err != nil {
		err = fmt.Errorf("failed to exit idle mode: failed to start resolver: %w", err)
	} else if blocking.Block {
		err = awaitReady(ctx, engine.Channel(), blocking)
	}
	if err != nil {
		_ = stock.Close() // The failure to connect is the error that matters.
		return nil, err
	}
	return stock, nil
}

// ClientOf returns the Godwit client that does the work of cc, for its snapshots.
// If there is none, the error says why.
func ClientOf(cc *grpc.ClientConn) (*ClientConn, error) {
	if engine := client.ClientOf(cc); engine != nil {
		return &ClientConn{engine}, nil
	}
	if cc.GetState() == connectivity.Shutdown {
		return nil, channel.ErrClosed
	}
	if _, err := adopt.ReadClient(cc); err != nil {
		return nil, fmt.Errorf("godwit: %w", err)
	}
	return nil, errors.New("godwit: the connection runs on grpc-go's own engine")
}

func warnOfStockClient(target string, cause error) {
	grpclog.Warningf("godwit: using grpc-go's own engine for %q: %v", target, cause)
}

// newDialClient returns an idle client with the two defaults in which grpc.Dial
// differs from grpc.NewClient.
func newDialClient(target string, opts []grpc.DialOption) (*grpc.ClientConn, error) {
	opts = append([]grpc.DialOption{grpc.WithLocalDNSResolution()}, opts...)
	stock, err := grpc.NewClient(target, opts...)
	if err != nil {
		return nil, err
	}
	if !tookDefaultScheme(stock) {
		return stock, nil
	}
	_ = stock.Close() // It was never used.
	return grpc.NewClient(resolver.GetDefaultScheme()+":///"+target, opts...)
}

// tookDefaultScheme reports whether grpc-go has put "dns:///" before the target.
func tookDefaultScheme(stock *grpc.ClientConn) bool {
	given, err := url.Parse(stock.Target())
	return strings.HasPrefix(stock.CanonicalTarget(), "dns:") && (err != nil || given.Scheme != "dns")
}

// awaitReady is the wait of grpc.WithBlock.
func awaitReady(ctx context.Context, ch *channel.Channel, blocking adopt.Blocking) error {
	if blocking.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, blocking.Timeout)
		defer cancel()
	}
	for ctx.Err() == nil {
		state := ch.State()
		switch state {
		case connectivity.Ready:
			return nil
		case connectivity.Idle:
			ch.Connect()
		case connectivity.TransientFailure:
			if failure := ch.LastFailure(); blocking.FailOnNonTemporary && failure != nil && !failure.Temporary() {
				return failure
			}
		}
		ch.WaitForStateChange(ctx, state)
	}
	if failure := ch.LastFailure(); blocking.ReturnLastError && failure != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), failure)
	}
	return ctx.Err()
}
