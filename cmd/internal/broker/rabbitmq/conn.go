// Package rabbitmq is the amqp091 provider: exchanges and queues over AMQP
// 0-9-1, streams over RabbitMQ's stream protocol, and statistics over its
// management API.
package rabbitmq

import (
	"context"
	"errors"
	"math"
	"net"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	heartbeat    = 10 * time.Second
	closeTimeout = 3 * time.Second
	// maxRequests bounds a client's concurrent declarations and subscriptions.
	maxRequests = 16
)

// Provider dials RabbitMQ.
type Provider struct {
	// StreamPort is the stream protocol's port on every broker.
	StreamPort int

	// These outlive connections. Their keys are hashes that include the broker.
	histories memory[history]
	warnings  memory[struct{}]
	searches  memory[struct{}]
}

// Complete implements provider.Provider. The stream port is the operator's
// choice rather than the client's, so it is not among those returned.
func (*Provider) Complete(e *provider.Endpoint) ([]int, error) {
	if e.Host == "" {
		return nil, status.Error(codes.InvalidArgument, "provider amqp091 needs a host")
	}
	if e.Port == 0 {
		e.Port = 5672
		if e.TLS != nil {
			e.Port = 5671
		}
	}
	if e.AdminPort == 0 {
		e.AdminPort = e.Port + 10000
	}
	if e.AdminPort > math.MaxUint16 {
		// AMQP works all the same; only statistics will fail.
		return []int{e.Port}, nil
	}
	return []int{e.Port, e.AdminPort}, nil
}

type conn struct {
	provider   *Provider
	endpoint   *provider.Endpoint
	amqp       *amqp.Connection
	socket     *socket
	guard      *frameGuard
	management *management
	streams    *streams
	requests   gate

	// walking admits one reader of parked messages at a time.
	walking gate

	// The copies that the proxy makes have a channel of their own, since
	// RabbitMQ closes the channel on which it refuses a message.
	publisher, mover *publisher

	mu sync.Mutex
	// declared remembers exchanges and the proxy's own queues, with the names
	// that they got, to spare the round trips.
	declared map[declaration]string
	// states passes what Declare found on to Subscribe.
	states map[*provider.Source]*queueState
}

// Dial implements provider.Provider.
func (p *Provider) Dial(ctx context.Context, e *provider.Endpoint) (provider.BrokerConn, error) {
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", e.HostPort(e.Port))
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "cannot reach RabbitMQ: %v", err)
	}
	socket := newSocket(tcp, e.TLS)
	defer context.AfterFunc(ctx, socket.abort)()

	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(e.Name)
	guard := newFrameGuard(socket)
	connection, err := amqp.Open(guard, amqp.Config{
		SASL:       []amqp.Authentication{&amqp.PlainAuth{Username: e.Username, Password: e.Password}},
		Vhost:      e.Tenant,
		Heartbeat:  heartbeat,
		Properties: properties,
		Locale:     "en_US",
	})
	if err != nil {
		cause := socket.failure()
		socket.abort()
		return nil, handshakeError(err, cause)
	}
	guard.frameMax.Store(int64(connection.Config.FrameSize))
	// The library does not close the socket while a publisher is stuck on it.
	closed := connection.NotifyClose(make(chan *amqp.Error, 1))
	go func() {
		<-closed //nolint:errcheck // whatever was in progress reports the reason
		socket.abort()
	}()
	c := &conn{
		provider:   p,
		endpoint:   e,
		amqp:       connection,
		socket:     socket,
		guard:      guard,
		management: newManagement(e),
		streams:    newStreams(e, p.StreamPort),
		requests:   make(gate, maxRequests),
		walking:    make(gate, 1),
		declared:   make(map[declaration]string),
		states:     make(map[*provider.Source]*queueState),
	}
	c.publisher, c.mover = newPublisher(c), newPublisher(c)
	return c, nil
}

func (c *conn) Lost() <-chan struct{} { return c.socket.closed }

func (c *conn) Close() {
	c.streams.close(c.amqp.IsClosed())
	// A broker that has stopped reading never answers the close.
	impatient := time.AfterFunc(closeTimeout, c.socket.abort)
	defer impatient.Stop()
	_ = c.amqp.Close() // There is nothing more to do about a failure.
	c.socket.abort()
	c.management.client.CloseIdleConnections()
}

// withChannel runs requests on a channel of their own, since RabbitMQ closes
// the channel on which one fails.
func (c *conn) withChannel(requests func(*amqp.Channel) error) error {
	channel, err := c.amqp.Channel()
	if err != nil {
		return err
	}
	defer func() { _ = channel.Close() }()
	return requests(channel)
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*amqp.Error](err)
	return ok && e.Code == code
}
