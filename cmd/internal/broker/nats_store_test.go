package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/godwit/godwit/internal/arkepb"
)

// awaitStore waits for the metric and both health services to report a state.
func awaitStore(c *client, p *proxy, state string) {
	t := c.t
	t.Helper()
	p.awaitMetric(t, `store_state{state=%q} 1`, state)
	for service, well := range map[string]bool{"arke.store": state == "ok", "arke": state == "ok" || state == "full"} {
		eventually(t, "the health of "+service, func() bool {
			response, err := grpc_health_v1.NewHealthClient(c.conn).Check(c.ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
			check(t, err)
			return (response.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING) == well
		})
	}
	if state == "ok" {
		return // A busy machine alone can make the proxy UNHEALTHY.
	}
	stream, err := arkepb.NewHealthzClient(c.conn).Check(c.ctx)
	check(t, err)
	greeting, err := stream.Recv()
	check(t, err)
	check(t, stream.CloseSend())
	expectEqual(t, "Healthz's code", greeting.GetStatus().GetCode(), arkepb.HealthStatus_UNHEALTHY)
}

func TestEmbeddedStoreReportsItsState(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startProxy(t, "--data-dir="+dir, "--max-store-size=256KiB")
	c, source := dial(t, p.address).connect(embeddedConfig(t)), queue(nil)
	c.declare(source)
	awaitStore(c, p, "ok")
	body := string(make([]byte, 100<<10))
	c.publish(source.Address, body, body)
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address, Body: []byte(body)})
	expectStatus(t, err, codes.ResourceExhausted, "--max-store-size is 256 KiB")
	awaitStore(c, p, "full")
	s := c.subscribe(source)
	s.take(body, body)
	s.close()
	awaitStore(c, p, "ok")
	c.publish(source.Address, body)
	p.stop()

	metadata, err := filepath.Glob(filepath.Join(dir, "jetstream", "*", "streams", "GODWIT_Q_*", "meta.inf"))
	check(t, err)
	check(t, os.WriteFile(metadata[0], nil, 0o600))
	p = startProxy(t, "--data-dir="+dir)
	c = dial(t, p.address).connect(embeddedConfig(t))
	awaitStore(c, p, "damaged")
	_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address})
	expectStatus(t, err, codes.DataLoss, "failed to load")
	expectStatus(t, c.open(source).end(), codes.DataLoss, "failed to load")
}

func TestNATSReaderOfARecreatedStreamFails(t *testing.T) {
	t.Parallel()
	config := natsConfig(t)
	c, source := dial(t, startProxy(t).address).connect(config), streamSource(unique(), "first")
	s := c.subscribe(source)
	c.publish(source.Address, "0", "1")
	s.take("0", "1")

	direct, err := nats.Connect(fmt.Sprint("nats://127.0.0.1:", config.GetPort()), nats.UserInfo(testUser, testPassword))
	check(t, err)
	defer direct.Close()
	js, err := natsjs.New(direct)
	check(t, err)
	name, err := js.StreamNameBySubject(c.ctx, "godwit.data.*")
	check(t, err)
	check(t, js.DeleteStream(c.ctx, name))
	again := c.subscribe(streamSource(source.GetName(), "continue"))
	c.publish(source.Address, "new 0", "new 1", "new 2")
	expectStatus(t, s.end(), codes.FailedPrecondition, "recreated")
	again.take("new 0", "new 1", "new 2")
}

func TestNATSReportsRates(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address).connect(embeddedConfig(t))
	for _, source := range []*arkepb.Source{queue(nil), streamSource(unique(), "first")} {
		s := c.subscribe(source)
		idle := c.stats(source)
		expectEqual(t, "the rates of a new source", idle.GetPublishRate()+idle.GetDeliverRate(), 0)
		c.publish(source.Address, "1", "2", "3")
		s.take("1", "2", "3")
		// The three messages are spread over a second at least.
		busy := c.stats(source)
		if rate := busy.GetPublishRate(); rate <= 0 || rate > 3 || busy.GetDeliverRate() != rate {
			t.Errorf("the statistics of a %s are %v", source.GetType(), busy)
		}
	}
}
