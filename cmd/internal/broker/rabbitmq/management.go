package rabbitmq

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	maxManagementReply = 16 << 20
	noManagement       = "without the management API, policies, old bindings and some settings of existing queues cannot be checked"
	// withoutStatistics is a query that spares RabbitMQ most of its work.
	withoutStatistics = "?disable_stats=true"
)

// management is a client of RabbitMQ's HTTP API.
type management struct {
	endpoint *provider.Endpoint
	client   *http.Client
	base     string
}

func newManagement(e *provider.Endpoint) *management {
	scheme := "http"
	if e.TLS != nil {
		scheme = "https"
	}
	return &management{
		endpoint: e,
		base:     scheme + "://" + e.HostPort(e.AdminPort) + "/api",
		client: &http.Client{
			Transport: &http.Transport{TLSClientConfig: e.TLS, IdleConnTimeout: 30 * time.Second, MaxConnsPerHost: maxRequests},
			// A redirect could lead past the list of allowed brokers.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
}

// call sends a request for /api/<kind>/<vhost>/<segments...><query> and returns the reply.
func (m *management) call(ctx context.Context, method, kind, query string, segments ...string) ([]byte, error) {
	target := m.base + "/" + kind + "/" + escapeSegment(m.endpoint.Tenant)
	for _, segment := range segments {
		target += "/" + escapeSegment(segment)
	}
	request, err := http.NewRequestWithContext(ctx, method, target+query, nil)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "management API: %v", err)
	}
	request.SetBasicAuth(m.endpoint.Username, m.endpoint.Password)
	response, err := m.client.Do(request)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "management API: %v", err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxManagementReply))
	code := codes.Unavailable
	switch {
	case err != nil:
		return nil, status.Errorf(code, "management API: %v", err)
	case response.StatusCode < http.StatusMultipleChoices:
		return body, nil
	case response.StatusCode == http.StatusNotFound:
		code = codes.NotFound
	case response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden:
		code = codes.PermissionDenied
	}
	return nil, status.Errorf(code, "management API request returned a %d", response.StatusCode)
}

func get[T any](ctx context.Context, m *management, kind, query string, segments ...string) (T, error) {
	var reply T
	body, err := m.call(ctx, http.MethodGet, kind, query, segments...)
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = status.Error(codes.Unavailable, "admin_port did not answer as RabbitMQ's management API")
	}
	return reply, err
}

// escapeSegment also escapes dots, so that no name reads as "..".
func escapeSegment(name string) string {
	return strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

type rate struct {
	Rate float32 `json:"rate"`
}

type queueInfo struct {
	Ready          int64 `json:"messages_ready"`
	Unacknowledged int64 `json:"messages_unacknowledged"`
	Consumers      int32 `json:"consumers"`
	Rates          struct {
		Publish rate `json:"publish_details"`
		Deliver rate `json:"deliver_get_details"`
	} `json:"message_stats"`
}

func (c *conn) Stats(ctx context.Context, source *provider.Source) (*arkepb.SourceStats, error) {
	queue, err := get[queueInfo](ctx, c.management, "queues", "", source.Name)
	if status.Code(err) == codes.NotFound {
		return nil, provider.SourceNotFound(source.Name)
	} else if err != nil {
		return nil, err
	}
	return &arkepb.SourceStats{
		MessageCount:  queue.Ready + queue.Unacknowledged,
		ConsumerCount: queue.Consumers,
		PublishRate:   queue.Rates.Publish.Rate,
		DeliverRate:   queue.Rates.Deliver.Rate,
	}, nil
}

// A listedBinding is a binding as the management API shows it.
type listedBinding struct {
	Key       string     `json:"routing_key"`
	ID        string     `json:"properties_key"`
	Arguments amqp.Table `json:"arguments"`
}

// wantedBy compares the arguments only where they are a filter.
func (b *listedBinding) wantedBy(source *provider.Source) bool {
	if source.Address.GetType() != arkepb.Address_FILTER {
		return source.Lists(b.Key)
	}
	return slices.ContainsFunc(source.Bindings, func(wanted provider.Binding) bool {
		// The wanted values are all strings, so comparing them cannot panic.
		return wanted.Key == b.Key && maps.Equal(bindingArguments(wanted), b.Arguments)
	})
}

// unbindUnlisted deletes the bindings that the source no longer asks for. AMQP
// has no way to list them.
func (c *conn) unbindUnlisted(ctx context.Context, source *provider.Source) error {
	exchange := source.Address.GetName()
	listing, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	bindings, err := get[[]listedBinding](listing, c.management, "bindings", "", "e", exchange, "q", source.Name)
	if err != nil {
		c.warn("", noManagement, "error", err)
		return nil
	}
	for _, b := range bindings {
		if b.wantedBy(source) {
			continue
		}
		_, err := c.management.call(ctx, http.MethodDelete, "bindings", "", "e", exchange, "q", source.Name, b.ID)
		code := status.Code(err)
		if code == codes.PermissionDenied {
			code = codes.FailedPrecondition
		}
		if code != codes.OK && code != codes.NotFound {
			return status.Errorf(code, "the subjects and filters cannot be applied to %q, whose old binding by %q remains: %s", source.Name, b.Key, status.Convert(err).Message())
		}
	}
	return nil
}
