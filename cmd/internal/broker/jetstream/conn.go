// Package jetstream is the nats provider, and owns the embedded server.
//
// NATS subjects cannot express header filters, chained addresses or a queue
// bound to several addresses, so the proxy routes. Every queue and stream is a
// JetStream stream of its own; bindings are records in a registry stream; a
// publish writes one copy to each stream that matches and is confirmed when all
// are. A second stream holds short leases, which stand in for what RabbitMQ
// knows about its connections. Nothing lives only in a proxy, so any number of
// them can share a cluster.
//
// The subjects, records and payloads are a stored format: see FormatVersion.
package jetstream

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	requestTimeout = 10 * time.Second
	confirmTimeout = 30 * time.Second
	pingInterval   = 5 * time.Second
	// maxUnconfirmed bounds one client's publishes, summed over its calls.
	maxUnconfirmed = 1 << 16
)

// Provider dials NATS.
type Provider struct {
	// Embedded serves endpoints without a host. It may be nil.
	Embedded *Embedded
	// Replicas applies to what is created on a cluster.
	Replicas int

	sweeps  sweepSchedule
	reapers reaperPosts
	samples sampleBook
}

// Complete implements provider.Provider.
func (p *Provider) Complete(e *provider.Endpoint) ([]int, error) {
	if e.Host == "" {
		if p.Embedded == nil {
			return nil, status.Error(codes.FailedPrecondition, "this proxy has no embedded broker; give a host")
		}
		return nil, nil
	}
	if e.Port == 0 {
		e.Port = nats.DefaultPort
	}
	return []int{e.Port}, nil
}

// StoreCondition implements provider.StoreReporter.
func (p *Provider) StoreCondition() provider.StoreCondition {
	if p.Embedded == nil {
		return provider.StoreCondition{State: provider.StoreOK}
	}
	return p.Embedded.Condition()
}

type conn struct {
	provider *Provider
	endpoint *provider.Endpoint
	replicas int
	nats     *nats.Conn
	js       natsjs.JetStream
	registry natsjs.Stream
	leases   natsjs.Stream
	// skew is how far the server's clock is ahead of the proxy's.
	skew time.Duration
	// account and unloaded are nil for an outside server.
	account  *account
	unloaded map[string]bool

	// ctx ends when the connection does.
	ctx context.Context

	// mu guards the three caches below.
	mu     sync.Mutex
	routes map[routeKey]*cachedAddress
	// lives has the latest check of each queue that was written to, by its stream.
	lives map[string]*lifeCheck
	// owners maps missing streams to the keys of the records that name them.
	owners map[string]string
}

// perRequest hides a context's deadline, which still ends it, so that the
// library gives each request requestTimeout. A cluster that is choosing a leader
// drops requests, and one of them would use up all of the caller's time.
type perRequest struct{ context.Context }

func (perRequest) Deadline() (time.Time, bool) { return time.Time{}, false }

// dialer ties the library's dial to a context.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(d.ctx, network, address)
}

// Dial implements provider.Provider.
func (p *Provider) Dial(ctx context.Context, e *provider.Endpoint) (provider.BrokerConn, error) {
	alive, lost := context.WithCancel(context.Background())
	c := &conn{
		provider: p, endpoint: e, replicas: p.Replicas, ctx: alive,
		routes: make(map[routeKey]*cachedAddress), lives: make(map[string]*lifeCheck), owners: make(map[string]string),
	}
	options := []nats.Option{
		nats.Name(e.Name), nats.Timeout(requestTimeout), nats.PingInterval(pingInterval),
		// The proxy redials, and only ever the host that was allowed.
		nats.NoReconnect(), nats.SkipHostLookup(),
		nats.ClosedHandler(func(*nats.Conn) { lost() }),
		// The default prints to stderr; whatever matters also fails a request.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	url := ""
	if e.Host == "" {
		run, err := p.Embedded.start(ctx)
		if err != nil {
			lost()
			if ctx.Err() != nil {
				return nil, status.Error(codes.Unavailable, "the embedded broker is still loading its data")
			}
			return nil, status.Errorf(codes.FailedPrecondition, "cannot start the embedded broker: %v", err)
		}
		c.replicas = 1
		c.account = &account{budget: run.budget}
		c.unloaded = run.damage.unloaded
		options = append(options, nats.InProcessServer(run.server))
	} else {
		url = "nats://" + e.HostPort(e.Port)
		options = append(options, nats.SetCustomDialer(dialer{ctx}), credentials(e))
		if e.TLS != nil {
			options = append(options, nats.Secure(e.TLS))
		}
	}

	var err error
	c.nats, err = nats.Connect(url, options...)
	if err == nil {
		err = c.prepare(ctx)
		if err != nil {
			c.Close()
		}
	}
	if err != nil {
		lost()
		return nil, toStatus(err)
	}
	go c.reap()
	return c, nil
}

// credentials reads a password without a username as a token.
func credentials(e *provider.Endpoint) nats.Option {
	if e.Username == "" {
		return nats.Token(e.Password)
	}
	return nats.UserInfo(e.Username, e.Password)
}

func (c *conn) prepare(ctx context.Context) (err error) {
	c.js, err = natsjs.New(c.nats, natsjs.WithDefaultTimeout(requestTimeout),
		natsjs.WithPublishAsyncMaxPending(maxUnconfirmed), natsjs.WithPublishAsyncTimeout(confirmTimeout),
		natsjs.WithPublishAsyncAckHandler(func(_ natsjs.JetStream, m *nats.Msg, _ *natsjs.PubAck) { c.account.done(m.Data, 1) }),
		natsjs.WithPublishAsyncErrHandler(func(_ natsjs.JetStream, m *nats.Msg, _ error) { c.account.done(m.Data, 1) }))
	if err != nil {
		return err
	}
	c.registry, err = c.ensureStream(ctx, natsjs.StreamConfig{
		Name: registryStream, Subjects: []string{registryPrefix + ">"}, MaxMsgsPerSubject: 1,
		Metadata: map[string]string{formatKey: FormatVersion},
	})
	if err != nil {
		return err
	}
	if stamp := c.registry.CachedInfo().TimeStamp; !stamp.IsZero() {
		c.skew = time.Until(stamp)
	}
	if found := c.registry.CachedInfo().Config.Metadata[formatKey]; found != FormatVersion {
		return status.Errorf(codes.FailedPrecondition, "the broker holds data in format %q; this proxy reads format %s", found, FormatVersion)
	}
	c.leases, err = c.ensureStream(ctx, natsjs.StreamConfig{
		Name: leaseStream, Subjects: []string{leasePrefix + ">"}, MaxMsgsPerSubject: 1, MaxAge: leaseTime,
	})
	return err
}

// checkLoaded keeps a stream that failed to load from passing for one that does
// not exist.
func (c *conn) checkLoaded(stream string) error {
	if c.unloaded[stream] {
		return status.Errorf(codes.DataLoss, "the embedded store is damaged: %s failed to load; see the proxy's log", stream)
	}
	return nil
}

func (c *conn) openStream(ctx context.Context, name string) (natsjs.Stream, error) {
	if err := c.checkLoaded(name); err != nil {
		return nil, err
	}
	return c.js.Stream(ctx, name)
}

// subjects returns those of a stream's subjects that match a filter.
func (c *conn) subjects(ctx context.Context, name, filter string) (map[string]uint64, error) {
	// Info changes the handle it is called on, so a shared one will not do.
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, natsjs.WithSubjectFilter(filter))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// ensureStream creates a stream, or uses the existing one as it stands.
func (c *conn) ensureStream(ctx context.Context, config natsjs.StreamConfig) (natsjs.Stream, error) {
	stream, err := c.openStream(ctx, config.Name)
	if !errors.Is(err, natsjs.ErrStreamNotFound) {
		return stream, err
	}
	config.Replicas = c.replicas
	stream, err = c.js.CreateStream(ctx, config)
	if errors.Is(err, natsjs.ErrStreamNameAlreadyInUse) {
		return c.js.Stream(ctx, config.Name)
	}
	return stream, err
}

func (c *conn) Lost() <-chan struct{} { return c.ctx.Done() }

// Close flushes buffered acks before it closes the socket.
func (c *conn) Close() {
	_ = c.nats.FlushTimeout(time.Second) // Lost acks only cause redeliveries.
	c.nats.Close()
	if c.js != nil {
		c.js.CleanupPublisher()
	}
	c.account.close()
}

// id stands for a client's names in subjects and stream names, which allow few
// characters and become directory names on file systems that may ignore case.
func (c *conn) id(names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q%+q", c.endpoint.Tenant, names))
	return hex.EncodeToString(sum[:16])
}

// isFull reports that a server or an account has reached its limit on storage.
func isFull(err error) bool {
	const (
		accountResourcesExceeded natsjs.ErrorCode = 10002
		insufficientResources    natsjs.ErrorCode = 10023
	)
	api, ok := errors.AsType[*natsjs.APIError](err)
	return ok && (api.ErrorCode == accountResourcesExceeded || api.ErrorCode == insufficientResources)
}

func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.Unavailable
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	api, isAPI := errors.AsType[*natsjs.APIError](err)
	switch {
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	case errors.Is(err, nats.ErrAuthorization):
		code = codes.Unauthenticated
	case isFull(err):
		code = codes.ResourceExhausted
	case errors.Is(err, nats.ErrMaxPayload):
		code = codes.InvalidArgument
	case errors.Is(err, natsjs.ErrStreamNotFound):
		code = codes.NotFound
	case untrusted, errors.Is(err, nats.ErrSecureConnWanted), errors.Is(err, natsjs.ErrJetStreamNotEnabled),
		errors.Is(err, natsjs.ErrJetStreamNotEnabledForAccount), isAPI && (api.Code == 400 || api.Code == 500):
		code = codes.FailedPrecondition
	}
	return status.Errorf(code, "NATS: %v", err)
}
