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

	errOtherBroker = status.Error(codes.FailedPrecondition, "this connection already uses another provider, broker or tenant; call Disconnect first, or open another connection")
)

func (p *Proxy) connect(ctx context.Context, request *arkepb.ConnectionConfiguration) (*arkepb.ConnectResponse, error) {
	c, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.charge(c); err != nil {
		return nil, err
	}
	if err := p.openSession(ctx, c, request); err != nil {
		return nil, err
	}
	return connected, nil
}

// openSession leaves the client with a session that matches the request, or
// fails and leaves it with what it had.
func (p *Proxy) openSession(ctx context.Context, c *client, request *arkepb.ConnectionConfiguration) error {
	if err := c.turn.take(ctx); err != nil {
		return err
	}
	defer c.turn.release()
	span := p.startSpan(ctx, connectSpan, "", nil)
	s, err := p.newSession(c, request)
	if err == nil {
		err = c.adopt(ctx, s)
	}
	endSpan(span, err)
	return err
}

// adopt makes s the client's session, unless the one that it has is as good.
// The caller holds the client's turn.
func (c *client) adopt(ctx context.Context, s *session) error {
	old := c.session.Load()
	if old != nil {
		// Whatever else shares the channel would find its messages going elsewhere.
		if !old.sameBroker(s) {
			return errOtherBroker
		}
		_, err := old.current()
		if old.sameAccount(s) && status.Code(err) != codes.Unauthenticated {
			return nil
		}
	}
	conn, err := s.dialPatiently(ctx)
	if err != nil {
		s.log.Warn("cannot connect to the broker", "error", err)
		return err
	}
	s.start(c.ctx, conn)
	c.session.Store(s)
	if old != nil {
		old.end(errReplaced)
	}
	return nil
}

func (s *session) sameBroker(other *session) bool {
	a, b := s.endpoint, other.endpoint
	samePlace := strings.EqualFold(a.Host, b.Host) && a.Port == b.Port && a.AdminPort == b.AdminPort
	sameSecurity := (a.TLS == nil) == (b.TLS == nil)
	return s.brokerName == other.brokerName && samePlace && sameSecurity && a.Tenant == b.Tenant
}

func (s *session) sameAccount(other *session) bool {
	return s.endpoint.Username == other.endpoint.Username && s.endpoint.Password == other.endpoint.Password
}

// dialPatiently tries again while the broker is unavailable.
func (s *session) dialPatiently(ctx context.Context) (provider.BrokerConn, error) {
	config := &s.proxy.config
	conn, err := s.dial(ctx)
	for attempt := 1; attempt < config.ConnectAttempts && status.Code(err) == codes.Unavailable; attempt++ {
		if !sleep(ctx, between(minConnectPause, config.MaxConnectPause)) {
			break
		}
		conn, err = s.dial(ctx)
	}
	return conn, err
}

func (p *Proxy) newSession(c *client, request *arkepb.ConnectionConfiguration) (*session, error) {
	name := request.GetProvider()
	// Arke's .proto has this name for JetStream.
	if name == "natsjs" {
		name = "nats"
	}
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
	s := &session{proxy: p, brokerName: name, broker: broker, endpoint: endpoint, counters: counters, log: log}
	endpoint.Log, endpoint.Parked = log, s.noteParked
	return s, nil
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
	if err := c.turn.take(ctx); err != nil {
		return nil, err
	}
	defer c.turn.release()
	if s := c.session.Swap(nil); s != nil {
		s.end(errDisconnected)
	}
	return &arkepb.Empty{}, nil
}

// between spreads out clients that lost the same broker at the same moment.
func between(least, most time.Duration) time.Duration {
	return least + rand.N(max(most-least, 1))
}
