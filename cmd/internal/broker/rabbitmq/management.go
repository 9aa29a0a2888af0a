package rabbitmq

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const maxManagementReply = 16 << 20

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

// call sends a request for /api/<kind>/<vhost>/<segments...> and returns the reply.
func (m *management) call(ctx context.Context, method, kind string, segments ...string) ([]byte, error) {
	target := m.base + "/" + kind + "/" + escapeSegment(m.endpoint.Tenant)
	for _, segment := range segments {
		target += "/" + escapeSegment(segment)
	}
	request, err := http.NewRequestWithContext(ctx, method, target, nil)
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

func get[T any](ctx context.Context, m *management, kind string, segments ...string) (T, error) {
	var reply T
	body, err := m.call(ctx, http.MethodGet, kind, segments...)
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
	Arguments struct {
		DeadLetterKey *string `json:"x-dead-letter-routing-key"`
	} `json:"arguments"`
}

func (m *management) queue(ctx context.Context, name string) (queueInfo, error) {
	return get[queueInfo](ctx, m, "queues", name)
}

func (c *conn) Stats(ctx context.Context, source *provider.Source) (*arkepb.SourceStats, error) {
	queue, err := c.management.queue(ctx, source.Name)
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

// unbindUnlisted deletes the bindings that the source no longer asks for. AMQP
// has no way to list them.
func (m *management) unbindUnlisted(ctx context.Context, source *provider.Source) error {
	type binding struct {
		Key string `json:"routing_key"`
		ID  string `json:"properties_key"`
	}
	exchange := source.Address.GetName()
	bindings, err := get[[]binding](ctx, m, "bindings", "e", exchange, "q", source.Name)
	if err != nil {
		return err
	}
	for _, b := range bindings {
		if !source.Lists(b.Key) {
			if _, err := m.call(ctx, http.MethodDelete, "bindings", "e", exchange, "q", source.Name, b.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
