package godwit

import (
	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/grpclogger"
)

// adoptClient puts the engine behind a new stock client. If it fails, the client is as it was.
func adoptClient(stock *grpc.ClientConn, target string) (*client.Client, adopt.Blocking, error) {
	from, err := adopt.ReadClient(stock)
	if err != nil {
		return nil, adopt.Blocking{}, err
	}
	facade, err := adopt.NewFacade(stock)
	if err != nil {
		return nil, adopt.Blocking{}, err
	}
	cfg := &client.Config{
		Channel: stockChannel(from, facade), Facade: facade,
		CallOptions: from.CallOptions, DisableRetry: from.DisableRetry, Unary: from.Unary, Stream: from.Stream,
		Compressor: codec.FromCompressor(from.Compressor), Decompressor: codec.FromDecompressor(from.Decompressor),
	}
	opts := []DialOption{WithMaxHeaderListSize(from.MaxHeaderList), WithClientConnProvider(from.Provider)}
	if from.Keepalive.Time > 0 {
		opts = append(opts, WithKeepaliveParams(from.Keepalive))
	}
	if from.Windows.Static {
		opts = append(opts, WithStaticStreamWindowSize(from.Windows.Stream), WithStaticConnWindowSize(from.Windows.Conn))
	}
	engine, err := newClient(target, cfg, opts)
	return engine, from.Blocking, err
}

func stockChannel(from *adopt.DialOptions, facade *adopt.Facade) channel.Config {
	c := channel.DefaultConfig()
	c.Parsed = &channel.ParsedTarget{Target: from.Target, Builder: from.Resolver, Authority: from.Authority}
	c.Authority, c.UserAgent = from.FixedAuthority, from.UserAgent
	c.Credentials, c.Bundle, c.CallCredentials = from.Creds, from.Bundle, from.CallCreds
	c.Logger = grpclogger.New()
	c.Stats, c.Metrics, c.Channelz = from.Stats, facade.Metrics, facade.Channelz

	c.ServiceConfig, c.MaxAttempts = from.ServiceConfig, from.MaxAttempts
	c.DisableServiceConfig, c.DisableHealthCheck = from.DisableServiceConfig, from.DisableHealthCheck

	c.Dialer, c.NoProxy, c.LocalDNS = from.Dialer, !from.UseProxy, from.LocalDNS
	c.Backoff, c.IdleTimeout = from.Backoff, from.IdleTimeout
	if from.MinConnectTimeout != nil {
		c.MinConnectTimeout = from.MinConnectTimeout()
	}
	return c
}
