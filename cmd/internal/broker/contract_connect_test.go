package broker_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/arkepb"
)

func anotherTenantIsRefused(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	s := c.subscribe(source)
	other := proto.CloneOf(f.config)
	other.Tenant += " and another"
	_, err := c.producer.Connect(c.ctx, other)
	expectStatus(t, err, codes.FailedPrecondition, "call Disconnect first")

	renamed := proto.CloneOf(f.config)
	renamed.ClientName = "only a label"
	c.connect(renamed).publish(source.Address, "undisturbed")
	s.take("undisturbed")
}

func TestArkesNameForJetStream(t *testing.T) {
	t.Parallel()
	p, source := startProxy(t), queue(nil)
	c := dial(t, p.address).connect(&arkepb.ConnectionConfiguration{Provider: "natsjs"})
	s := c.subscribe(source)
	c.connect(embeddedConfig(t)).publish(source.Address, "one broker")
	s.take("one broker")
	p.awaitMetric(t, `clients{provider="nats"} 1`)
}

// changeableAccount returns an account that no other test uses, and a way to
// change its password at the broker.
func changeableAccount(t *testing.T, provider string) (*arkepb.ConnectionConfiguration, func(password string)) {
	user := strings.ReplaceAll(unique(), "/", "")
	account := &arkepb.Credentials{Username: user, Password: "old"}
	if provider == "nats" {
		options := &server.Options{StoreDir: t.TempDir(), Username: user, Password: "old"}
		s, err := newNATS(options)
		check(t, err)
		t.Cleanup(s.Shutdown)
		return &arkepb.ConnectionConfiguration{Provider: provider, Host: "127.0.0.1", Port: portOf(s.Addr().String()), Credentials: account}, func(password string) {
			changed := options.Clone()
			changed.Password = password
			check(t, s.ReloadOptions(changed))
		}
	}
	config, node := rabbitConfig(t), needRabbit(t)
	config.Credentials = account
	change := func(password string) {
		node.manage(t, http.MethodPut, fmt.Sprintf(`{"password":%q,"tags":"management"}`, password), "users", user)
	}
	change("old")
	t.Cleanup(func() { node.manage(t, http.MethodDelete, "", "users", user) })
	node.manage(t, http.MethodPut, `{"configure":".*","write":".*","read":".*"}`, "permissions", config.Tenant, user)
	return config, change
}

func TestPasswordChange(t *testing.T) {
	t.Parallel()
	for _, provider := range []string{"amqp091", "nats"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			config, change := changeableAccount(t, provider)
			link, p, source := via(t, config), startProxy(t), queue(nil)
			c := dial(t, p.address).connect(config)
			c.declare(source)
			renewed := proto.CloneOf(config)
			renewed.Credentials.Password = "new"
			_, err := c.producer.Connect(c.ctx, renewed)
			expectStatus(t, err, codes.Unauthenticated, "")
			c.publish(source.Address, "before")

			change("new")
			link.setDown(false)
			eventually(t, "the refusal to reach the client", func() bool {
				_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: topic("nowhere", "key")})
				return status.Code(err) == codes.Unauthenticated
			})
			expectContains(t, p.log.String(), `"level":"WARN","msg":"the broker refuses to reconnect"`)
			_, err = c.producer.Connect(c.ctx, config)
			expectStatus(t, err, codes.Unauthenticated, "")

			c.connect(renewed).publish(source.Address, "after")
			c.subscribe(source).take("before", "after")
		})
	}
}

// The embedded broker takes any credentials, so both accounts work at once.
func TestOtherCredentialsEndOpenSubscriptions(t *testing.T) {
	t.Parallel()
	p, source, config := startProxy(t, "--max-acquired-count=0"), queue(nil), embeddedConfig(t)
	c := dial(t, p.address).connect(config)
	s := c.subscribe(source)
	c.publish(source.Address, "held")
	s.expect("held")
	config.Credentials = &arkepb.Credentials{Username: "another"}
	c.connect(config)
	expectStatus(t, s.end(), codes.Unavailable, "other credentials")
	c.subscribe(source).take("held")
	p.awaitMetric(t, `clients{provider="nats"} 1`)
}
