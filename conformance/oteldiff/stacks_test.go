package oteldiff_test

import (
	"io"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
)

const retryUnavailable = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
	"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`

// A stack makes a server and a client with stats handlers.
type stack struct {
	newServer func(handlers []stats.Handler, unknown grpc.StreamHandler) server
	newClient func(target string, handlers []stats.Handler) (client, error)
}

type server interface {
	grpc.ServiceRegistrar
	Serve(net.Listener) error
	GracefulStop()
}

type client interface {
	grpc.ClientConnInterface
	io.Closer
}

var stock = stack{
	newServer: func(handlers []stats.Handler, unknown grpc.StreamHandler) server {
		return stockServer(handlers, unknown)
	},
	newClient: func(target string, handlers []stats.Handler) (client, error) {
		return grpc.NewClient(target, stockDialOptions(handlers)...)
	},
}

var dropIn = stack{
	newServer: func(handlers []stats.Handler, unknown grpc.StreamHandler) server {
		return adopted{stockServer(handlers, unknown)}
	},
	newClient: func(target string, handlers []stats.Handler) (client, error) {
		conn, err := godwit.NewClientConn(target, stockDialOptions(handlers)...)
		if err == nil {
			_, err = godwit.ClientOf(conn)
		}
		return conn, err
	},
}

type adopted struct{ *grpc.Server }

func (a adopted) Serve(listener net.Listener) error {
	if err := godwit.CheckServer(a.Server); err != nil {
		return err
	}
	return godwit.Serve(a.Server, listener)
}

func stockServer(handlers []stats.Handler, unknown grpc.StreamHandler) *grpc.Server {
	var options []grpc.ServerOption
	if unknown != nil {
		options = append(options, grpc.UnknownServiceHandler(unknown))
	}
	for _, h := range handlers {
		options = append(options, grpc.StatsHandler(h))
	}
	return grpc.NewServer(options...)
}

func stockDialOptions(handlers []stats.Handler) []grpc.DialOption {
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(retryUnavailable)}
	for _, h := range handlers {
		options = append(options, grpc.WithStatsHandler(h))
	}
	return options
}

func native(extra ...godwit.DialOption) stack {
	return stack{
		newServer: func(handlers []stats.Handler, unknown grpc.StreamHandler) server {
			options := []godwit.ServerOption{godwit.Protocols(godwit.Connect, godwit.GRPCWeb, godwit.Twirp, godwit.Lean), godwit.UnknownServiceHandler(unknown)}
			for _, h := range handlers {
				options = append(options, godwit.StatsHandler(h))
			}
			return godwit.NewServer(options...)
		},
		newClient: func(target string, handlers []stats.Handler) (client, error) {
			options := []godwit.DialOption{godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithDefaultServiceConfig(retryUnavailable)}
			for _, h := range handlers {
				options = append(options, godwit.WithStatsHandler(h))
			}
			return godwit.NewClient(target, append(options, extra...)...)
		},
	}
}
