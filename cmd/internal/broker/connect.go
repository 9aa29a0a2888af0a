package broker

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	dialTimeout     = 15 * time.Second
	minConnectPause = time.Second
	maxCredential   = 16 << 10 // Room for a JWT as the password.
)

var (
	connected = &arkepb.ConnectResponse{Success: true}
	hostName  = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,253}$`)
)

func (p *Proxy) connect(ctx context.Context, request *arkepb.ConnectionConfiguration) (*arkepb.ConnectResponse, error) {
	c, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.charge(c); err != nil {
		return nil, err
	}
	if c.session.Load() == nil {
		if err := p.openSession(ctx, c, request); err != nil {
			return nil, err
		}
	}
	return connected, nil
}

func (p *Proxy) openSession(ctx context.Context, c *client, request *arkepb.ConnectionConfiguration) (err error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
	if c.session.Load() != nil {
		return nil
	}
	span := p.startSpan(ctx, connectSpan, "", nil)
	defer func() { endSpan(span, err) }()

	s, err := p.newSession(c, request)
	if err != nil {
		return err
	}
	conn, err := s.dial(ctx)
	for attempt := 1; attempt < p.config.ConnectAttempts && status.Code(err) == codes.Unavailable; attempt++ {
		if !sleep(ctx, between(minConnectPause, p.config.MaxConnectPause)) {
			break
		}
		conn, err = s.dial(ctx)
	}
	if err != nil {
		s.log.Warn("cannot connect to the broker", "error", err)
		return err
	}
	s.start(c.ctx, conn)
	c.session.Store(s)
	return nil
}

func (p *Proxy) newSession(c *client, request *arkepb.ConnectionConfiguration) (*session, error) {
	name := request.GetProvider()
	broker, ok := p.config.Providers[name]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(p.config.Providers)), " or ")
		return nil, status.Errorf(codes.InvalidArgument, "invalid provider %.64q; use %s", name, known)
	}
	if err := checkConnection(request); err != nil {
		return nil, err
	}
	counters := p.metrics.of(name)
	endpoint := &provider.Endpoint{
		Host:           strings.Trim(request.GetHost(), "[]"),
		Port:           int(request.GetPort()),
		AdminPort:      int(request.GetAdminPort()),
		Tenant:         request.GetTenant(),
		Username:       request.GetCredentials().GetUsername(),
		Password:       request.GetCredentials().GetPassword(),
		Name:           c.connectionName(request.GetClientName()),
		Unroutable:     counters.unroutable.Inc,
		FailUnroutable: p.config.FailUnroutable,
	}
	if endpoint.Tenant == "" {
		endpoint.Tenant = "/"
	}
	if request.GetTls() {
		endpoint.TLS = p.config.BrokerTLS.Clone()
		endpoint.TLS.ServerName = endpoint.Host
	}
	ports, err := broker.Complete(endpoint)
	if err != nil {
		return nil, err
	}
	for _, port := range ports {
		if !p.config.AllowedBrokers.allows(endpoint.Host, port) {
			return nil, status.Errorf(codes.PermissionDenied, "%s is not on the proxy's list of allowed brokers", endpoint.HostPort(port))
		}
	}
	log := p.config.Logger.With("client", endpoint.Name, "provider", name, "host", endpoint.Host)
	endpoint.Log = log
	endpoint.Parked = func(source, reason string) {
		counters.parked.Inc()
		log.Warn("parked a message; see godwit-broker parked --help", "source", source, "reason", reason)
	}
	return &session{proxy: p, broker: broker, endpoint: endpoint, counters: counters, log: log}, nil
}

// checkConnection never quotes the host, which may be a URL with a password in it.
func checkConnection(request *arkepb.ConnectionConfiguration) error {
	host := strings.Trim(request.GetHost(), "[]")
	address, err := netip.ParseAddr(host)
	switch {
	case !hostName.MatchString(host) && (err != nil || address.Zone() != ""):
		return status.Error(codes.InvalidArgument, "host must be a host name or an IP address, without scheme or port")
	case min(request.GetPort(), request.GetAdminPort()) < 0 || max(request.GetPort(), request.GetAdminPort()) > math.MaxUint16:
		return status.Error(codes.InvalidArgument, "port and admin_port must be from 0 to 65535")
	case max(len(request.GetTenant()), len(request.GetClientName())) > provider.MaxName:
		return status.Errorf(codes.InvalidArgument, "tenant and client_name are limited to %d bytes", provider.MaxName)
	case len(request.GetCredentials().GetUsername())+len(request.GetCredentials().GetPassword()) > maxCredential:
		return status.Errorf(codes.InvalidArgument, "credentials are limited to %d bytes", maxCredential)
	}
	return nil
}

func disconnect(ctx context.Context) (*arkepb.Empty, error) {
	c, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, provider.ContextError(ctx)
	}
	if s := c.session.Swap(nil); s != nil {
		s.cancel()
		<-s.closed
	}
	return &arkepb.Empty{}, nil
}

// between spreads out clients that lost the same broker at the same moment.
func between(least, most time.Duration) time.Duration {
	return least + rand.N(max(most-least, 1))
}
