package channel

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/channelz"
	"google.golang.org/grpc/credentials"
	estats "google.golang.org/grpc/experimental/stats"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
	"github.com/godwit/godwit/internal/stream"
)

// A Config says how a channel finds and keeps its connections. Start from
// DefaultConfig.
type Config struct {
	Credentials credentials.TransportCredentials
	Bundle      credentials.Bundle
	// CallCredentials are sent with every call.
	CallCredentials []credentials.PerRPCCredentials
	Authority       string
	UserAgent       string
	Stats           []stats.Handler
	Logger          *slog.Logger // nil for slog.Default

	Resolvers []resolver.Builder
	// Parsed, if set, is what grpc-go made of the target. Service configs are
	// then read as it reads them.
	Parsed *ParsedTarget
	// Verbatim takes the target as the one address, whatever it looks like.
	Verbatim             bool
	Reresolve            time.Duration // zero for only when a connection fails
	ServiceConfig        *string
	DisableServiceConfig bool
	DisableHealthCheck   bool
	MaxAttempts          int
	// ConnProvider, if set, joins the attributes of what the resolver gives.
	ConnProvider *adopt.Attribute
	// These two, if set, come from a stock client.
	Channelz channelz.Identifier
	Metrics  estats.MetricsRecorder

	Dialer            func(context.Context, string) (net.Conn, error)
	NoProxy, LocalDNS bool
	Backoff           backoff.Config
	MinConnectTimeout time.Duration
	Keepalive         keepalive.ClientParameters
	IdleTimeout       time.Duration // zero for never
	MaxConnections    int           // to one address

	// Tune, if set, adjusts each socket before its handshake.
	Tune func(net.Conn) error
	// Speak starts a transport on the sockets of a site.
	Speak func(context.Context, Site) (stream.ClientConn, error)
	// Transport, if set, makes whole connections, with security of its own, in
	// place of the dialer, the credentials and Speak.
	Transport func(ctx context.Context, address, authority string) (stream.ClientConn, credentials.AuthInfo, error)
	// Direct returns a way to make calls on the connection that its argument
	// returns, for health checks and balancers' producers.
	Direct func(func() *ReadyConn) grpc.ClientConnInterface
}

// A ParsedTarget is a target with its resolver and its authority.
type ParsedTarget struct {
	Target    resolver.Target
	Builder   resolver.Builder
	Authority string
}

// log writes a record that names the target. No lock may be held, since the
// handler is the user's code.
func (ch *Channel) log(level slog.Level, message string, attrs ...slog.Attr) {
	logger := cmp.Or(ch.cfg.Logger, slog.Default())
	logger.LogAttrs(context.Background(), level, "godwit: "+message, append(attrs, slog.String("target", ch.Target()))...)
}

func (c *Config) configParser() serviceconfig.Parser {
	return serviceconfig.Parser{MaxAttempts: c.MaxAttempts, Stock: c.Parsed != nil}
}

// A Site is one address that a transport is to be started on.
type Site struct {
	Address string
	// Dial returns a socket that has been through the proxy and the
	// credentials' handshake.
	Dial      func(context.Context) (net.Conn, credentials.AuthInfo, error)
	Keepalive keepalive.ClientParameters
	// StockTLS says that Dial's sockets come from credentials.NewTLS.
	StockTLS bool
	// Log writes to the client's log.
	Log func(level slog.Level, message string, attrs ...slog.Attr)
}

// DefaultConfig returns grpc-go's defaults.
func DefaultConfig() Config {
	return Config{
		MaxAttempts:       5,
		Backoff:           backoff.DefaultConfig,
		MinConnectTimeout: 20 * time.Second,
		IdleTimeout:       30 * time.Minute,
		MaxConnections:    1,
	}
}

// transportCredentials returns the credentials of the option or of the bundle.
func (c *Config) transportCredentials() credentials.TransportCredentials {
	if c.Bundle != nil {
		return c.Bundle.TransportCredentials()
	}
	return c.Credentials
}

func (c *Config) checkCredentials() error {
	creds := c.transportCredentials()
	switch {
	case c.Transport != nil && (c.Credentials != nil || c.Bundle != nil || c.Dialer != nil):
		return errors.New("the chosen transport dials and secures its own connections; remove the transport credentials and the dialer")
	case c.Transport != nil:
		return nil
	case c.Credentials != nil && c.Bundle != nil:
		return errors.New("a credentials bundle may not be used with individual transport credentials")
	case creds == nil && c.Bundle != nil:
		return errors.New("the credentials bundle has no transport credentials")
	case creds == nil:
		return errors.New("no transport security set (use godwit.WithTransportCredentials(insecure.NewCredentials()) explicitly or set credentials)")
	case creds.Info().SecurityProtocol == "insecure" && needSecurity(c.CallCredentials):
		return errors.New("the credentials require transport level security (use godwit.WithTransportCredentials() to set)")
	}
	return nil
}

func needSecurity(all []credentials.PerRPCCredentials) bool {
	for _, creds := range all {
		if creds.RequireTransportSecurity() {
			return true
		}
	}
	return false
}
