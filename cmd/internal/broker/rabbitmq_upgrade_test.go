package broker_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/arkepb"
)

type policyAdvice struct {
	Queue, Command, Policy string
	Addition               string `json:"add_to_policy"`
	HarmfulKeys            string `json:"harmful_keys"`
}

func (p *proxy) adviceOn(t *testing.T, queue string) (all []policyAdvice) {
	t.Helper()
	for line := range strings.Lines(p.log.String()) {
		var advice policyAdvice
		check(t, json.Unmarshal([]byte(line), &advice))
		if advice.Queue == queue {
			all = append(all, advice)
		}
	}
	return all
}

// follow has a shell split a printed command, and sets the policy that it names.
func (n rabbitNode) follow(t *testing.T, advice []policyAdvice) {
	t.Helper()
	expectEqual(t, "the number of warnings", len(advice), 1)
	shell := exec.Command("bash", "-c", `rabbitmqctl() { printf '%s\0' "$@"; }; `+advice[0].Command)
	shell.Dir = t.TempDir()
	output, err := shell.CombinedOutput()
	check(t, err)
	words := strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
	expectEqual(t, fmt.Sprintf("the number of words in %q", words), len(words), 7)
	value := func(flag string) string {
		_, text, _ := strings.Cut(flag, "=")
		return text
	}
	pattern, err := json.Marshal(words[5])
	check(t, err)
	policy := fmt.Sprintf(`{"priority":%s,"apply-to":%q,"pattern":%s,"definition":%s}`, value(words[2]), value(words[3]), pattern, words[6])
	n.manage(t, http.MethodPut, policy, "policies", value(words[1]), words[4])
}

func TestRabbitPrintsThePolicyThatAnOldQueueNeeds(t *testing.T) {
	t.Parallel()
	node, config, p := needRabbit(t), rabbitConfig(t), startProxy(t)
	source := queue(map[string]string{"MessageTTL": "60000", "DeadLetterAddress": "dead"})
	source.Name = "it's $(echo) `echo` \\ \"é\" (a|b)\t*"
	name := source.Name + ".quorum"
	openSideDoor(t, config).declareAsReleased(source)
	c := dial(t, p.address).connect(config)
	c.declare(source)
	c.declare(source)
	expectEqual(t, "the policies", node.manage(t, http.MethodGet, "", "policies", config.Tenant), "[]")

	node.follow(t, p.adviceOn(t, name))
	want := `"effective_policy_definition":{"dead-letter-strategy":"at-least-once","delivery-limit":2147483647,"overflow":"reject-publish"}`
	eventually(t, want, func() bool {
		return strings.Contains(node.manage(t, http.MethodGet, "", "queues", config.Tenant, name), want)
	})
	p = startProxy(t)
	dial(t, p.address).connect(config).declare(source)
	expectEqual(t, "the number of warnings", len(p.adviceOn(t, name)), 0)

	// An operator's policy outranks ours, and is never replaced.
	node.setPolicy(t, config.Tenant, `{"max-length":1000}`)
	eventually(t, "advice to add to the policy", func() bool {
		dial(t, p.address).connect(config).declare(source)
		return len(p.adviceOn(t, name)) > 0
	})
	advice := p.adviceOn(t, name)[0]
	if advice.Command != "" || advice.Policy != "operator" || !strings.Contains(advice.Addition, "delivery-limit") {
		t.Errorf("the advice is %+v", advice)
	}
}

func TestRabbitUpgradeWithMessagesInFlight(t *testing.T) {
	t.Parallel()
	config, source := rabbitConfig(t), queue(map[string]string{"DeadLetterAddress": "dead"})
	door := openSideDoor(t, config)
	door.declareAsReleased(source)
	for _, body := range []string{"unsettled", "ready"} {
		door.publish(source.Address.Name, "key", nil, body)
	}
	old := openSideDoor(t, config).channel
	_, _, err := old.Get(source.Name+".quorum", false)
	check(t, err)
	check(t, old.Close())
	eventually(t, "the return", func() bool { return door.ready(source.Name+".quorum") == 2 })

	distant, p := door.retryAsReleased(source, 700, "not due while the test runs"), startProxy(t)
	c := dial(t, p.address).connect(config)
	s := c.subscribe(source)
	expectEqual(t, "the number of warnings about waiting retries", len(p.adviceOn(t, distant)), 1)
	door.retryAsReleased(source, 1, "waiting")
	s.nack(s.expect("unsettled"), 0)
	s.nack(s.expect("ready"), 1)
	s.takeEach([]string{"waiting", "ready"})
	letter := c.subscribe(deadLetters(source)).expect("unsettled")
	expectEqual(t, "the reason", letter.Headers["x-first-death-reason"], "rejected")
	s.expectSilence()
}

// Everything here falls due while the node is down.
func TestRabbitRetriesAndDeadLettersSurviveARestart(t *testing.T) {
	t.Parallel()
	const delay = 6
	node, p, bodies := startPrivateRabbit(t), startProxy(t), numbers(20)
	config := node.config()
	c, door := dial(t, p.address).connect(config), openSideDoor(t, config)

	sources := []*arkepb.Source{queue(nil), queue(nil), queue(nil), queue(nil), queue(nil)}
	calls := make([]*call, len(sources))
	door.declareAsReleased(sources[0])
	for i, source := range sources {
		source.PrefetchCount = 100
		calls[i] = c.subscribe(source)
		c.publish(source.Address, bodies...)
	}
	perishable := queue(map[string]string{"MessageTTL": fmt.Sprint(delay * 1000), "DeadLetterAddress": "dead"})
	c.declare(perishable)
	c.publish(perishable.Address, bodies...)
	oldRetries := door.retryAsReleased(sources[0], delay, "from the release")
	for _, s := range calls {
		for _, body := range bodies {
			s.nack(s.expect(body), delay)
		}
	}
	due := time.Now().Add(delay * time.Second)
	node.follow(t, p.adviceOn(t, oldRetries))

	node.halt()
	time.Sleep(time.Until(due))
	node.resume()
	c = dial(t, p.address).connect(config)
	c.subscribe(sources[0]).takeEach(append(numbers(20), "from the release"))
	for _, source := range append(sources[1:], deadLetters(perishable)) {
		c.subscribe(source).takeEach(bodies)
	}
}

func TestRabbitRetriesOfADeletedQueueHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	node, config, shop := needRabbit(t), rabbitConfig(t), topic("shop", "key")
	c, gone, kept := dial(t, startProxy(t).address).connect(config), temporary(shop), temporary(topic("shop", "other"))
	s := c.subscribe(gone)
	c.publish(shop, numbers(60)...)
	for range 60 {
		s.nack(s.delivery(), 3)
	}
	node.manage(t, http.MethodDelete, "", "queues", config.Tenant, gone.Name)

	s = c.subscribe(kept)
	c.publish(kept.Address, "behind them")
	s.nack(s.expect("behind them"), 3)
	expectEqual(t, "the header BCC", s.expect("behind them").Headers["BCC"], "")
	door := openSideDoor(t, config)
	eventually(t, "an empty drain", func() bool { return door.ready("shop.retry.drain") == 0 })
}
