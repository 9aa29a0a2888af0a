package broker_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/broker/daemon"
	"github.com/godwit/godwit/internal/arkepb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// runParked runs "godwit-broker parked" against the fixture's proxy and broker.
// TestMain has put the broker's account in the environment.
func (f fixture) runParked(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	command := daemon.NewCommand(daemon.Godwit)
	command.SetArgs(slices.Concat([]string{
		"parked", "--proxy=" + f.proxy.address, "--provider=" + f.config.GetProvider(),
		"--host=" + f.config.GetHost(), fmt.Sprint("--port=", f.config.GetPort()), "--tenant=" + f.config.GetTenant(),
	}, args))
	command.SetOut(&out)
	command.SetErr(io.Discard)
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

func (f fixture) mustRunParked(t *testing.T, args ...string) string {
	t.Helper()
	out, err := f.runParked(t, args...)
	check(t, err)
	return out
}

func (f fixture) parkedIDs(t *testing.T, source *arkepb.Source) []string {
	t.Helper()
	var ids []string
	for line := range strings.Lines(f.mustRunParked(t, "list", source.Name)) {
		if id := strings.Fields(line)[0]; id != "ID" {
			ids = append(ids, id)
		}
	}
	return ids
}

func expectContains(t *testing.T, text, fragment string) {
	t.Helper()
	if !strings.Contains(text, fragment) {
		t.Fatalf("%q is not in:\n%.2000s", fragment, text)
	}
}

func poisonIsParkedAndReplayed(t *testing.T, f fixture) {
	f = f.another(t, t.TempDir(), "--max-acquired-count=0")
	c, source := f.client(t), queue(nil)
	bystander := c.subscribe(temporary(source.Address))
	c.declare(source)
	bodies := []string{"first", "second \x1b[2J\xff", "third"}
	for _, body := range bodies {
		c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte(body), Headers: map[string]string{"kept": "yes\n"}})
	}
	bystander.take(bodies...)
	c.abandon(source, bodies...)
	s := c.subscribe(source)
	f.proxy.awaitMetric(t, `parked_total{provider=%q} 3`, f.config.GetProvider())
	expectContains(t, f.proxy.log.String(), `"level":"WARN","msg":"parked a message`)
	s.expectSilence()

	ids := f.parkedIDs(t, source)
	expectEqual(t, "the number of parked messages", len(ids), 3)
	shown := f.mustRunParked(t, "show", source.Name, ids[1])
	for _, line := range []string{"reason: delivery-limit\n", `header: "kept" = "yes\n"`, `body: "second \x1b[2J\xff"`} {
		expectContains(t, shown, line)
	}
	expectEqual(t, "the body", f.mustRunParked(t, "show", "--body", source.Name, ids[1]), bodies[1])
	for _, args := range [][]string{{"show", source.Name, "404"}, {"replay", source.Name, "404"}, {"replay", source.Name}, {"replay", source.Name, ids[0], "--all"}} {
		if out, err := f.runParked(t, args...); err == nil {
			t.Errorf("%q succeeded with %q", args, out)
		}
	}
	_, err := f.runParked(t, "replay", unique(), "--all")
	expectContains(t, fmt.Sprint(err), "once a client has declared it again")
	expectEqual(t, "the ids after looking", fmt.Sprint(f.parkedIDs(t, source)), fmt.Sprint(ids))

	expectEqual(t, "the output", f.mustRunParked(t, "replay", source.Name, ids[1]), "replayed 1\n")
	replayed := s.expect(bodies[1])
	expectEqual(t, "the publisher's header", replayed.Headers["kept"], "yes\n")
	s.ack(replayed)
	expectEqual(t, "the output", f.mustRunParked(t, "replay", source.Name, "--all"), "replayed 2\n")
	s.take(bodies[0], bodies[2])
	expectEqual(t, "the number of parked messages", len(f.parkedIDs(t, source)), 0)
	f.proxy.awaitMetric(t, `replayed_total{provider=%q} 3`, f.config.GetProvider())
	bystander.expectSilence()
}

func TestParkedCommandIsAnOrdinaryClient(t *testing.T) {
	t.Parallel()
	identity, tokens := testcert.New(t), writeFile(t, "\nfirst\nsecond\n")
	p := startProxy(t, "--cert-file="+identity.CertFile, "--cert-key="+identity.KeyFile, "--client-ca-file="+identity.CertFile,
		"--token-file="+tokens, "--allowed-brokers=127.0.0.1:1")
	embedded, unlisted := fixture{p, embeddedConfig(t)}, fixture{p, natsConfig(t)}
	list := []string{"list", "orders", "--ca-file=" + identity.CertFile, "--cert-file=" + identity.CertFile, "--cert-key=" + identity.KeyFile}
	_, err := embedded.runParked(t, list...)
	expectContains(t, fmt.Sprint(err), "Unauthenticated")

	list = append(list, "--token-file="+tokens)
	expectEqual(t, "the output", embedded.mustRunParked(t, list...), "")
	_, err = unlisted.runParked(t, list...)
	expectContains(t, fmt.Sprint(err), "allowed brokers")
}
