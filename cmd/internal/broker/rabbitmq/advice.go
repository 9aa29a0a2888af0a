package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A definition is the body of a policy.
type definition struct {
	DeliveryLimit int64  `json:"delivery-limit,omitzero"`
	Strategy      string `json:"dead-letter-strategy,omitzero"`
	Overflow      string `json:"overflow,omitzero"`
}

var confirmedMoves = definition{Strategy: atLeastOnce, Overflow: rejectPublish}

// warn logs a warning about a queue, once for all clients.
func (c *conn) warn(queue, message string, attributes ...any) {
	key := c.identify(queue + "\x00" + message)
	if _, said := c.provider.warnings.get(key); said {
		return
	}
	c.provider.warnings.set(key, struct{}{})
	where := []any{"tenant", c.endpoint.Tenant}
	if queue != "" {
		where = append(where, "queue", queue)
	}
	c.endpoint.Log.Warn(message, append(where, attributes...)...)
}

// adviseOn warns about what RabbitMQ itself can still lose from a source's queue.
func (c *conn) adviseOn(source *provider.Source, q *queueState) {
	var needed definition
	var risks []string
	if q.counts() && q.arguments.DeliveryLimit == nil && q.policy.DeliveryLimit == nil {
		needed.DeliveryLimit = noLimit
		risks = append(risks, "drops a message that comes back 20 times before the proxy can replace it")
	}
	chosen := q.policy.Strategy != "" || q.policy.Overflow != ""
	declared := q.arguments.Strategy == atLeastOnce
	if q.counts() && q.expiresMessages() && q.deadLetters != nil && !declared && !chosen {
		needed.Strategy, needed.Overflow = atLeastOnce, rejectPublish
		risks = append(risks, "can lose an expired message on its way to the dead-letter address")
	}
	if len(risks) > 0 {
		c.advise(source.Name, "this queue needs a policy, without which RabbitMQ "+strings.Join(risks, ", and "), q, needed)
	}
	if q.counts() && q.policyLimit() < 2 {
		c.warn(source.Name, "this queue's delivery limit is too low for the proxy to park a message before RabbitMQ drops it", "limit", q.policyLimit())
	}
}

// adviseOnOwnQueue warns of a policy that loses waiting retries, parked messages
// or dead letters. A pattern that was meant for sources easily matches their
// queues too, and no argument can overrule it.
func (c *conn) adviseOnOwnQueue(queue string, holds role) {
	q, err := c.inspect(context.Background(), queue)
	if err != nil {
		return // The subscription has warned that policies cannot be read.
	}
	if keys := q.harmfulKeys(holds); len(keys) > 0 {
		c.warn(queue, "a policy lets RabbitMQ lose the messages that the proxy keeps in this queue; make its pattern leave the queue out",
			"policy", q.policyName, "harmful_keys", strings.Join(keys, ","))
	}
}

// harmfulKeys lists the keys of the policy that endanger a queue in this role.
func (q *queueState) harmfulKeys(holds role) []string {
	var keys []string
	// These queues seldom have consumers, so RabbitMQ takes them for unused.
	if q.policy.Expires != nil {
		keys = append(keys, "expires")
	}
	// A retry that expires only comes back early.
	if q.policy.TTL != nil && holds != retryRole {
		keys = append(keys, "message-ttl")
	}
	// A due retry finds its source by its own key, which this would replace.
	if q.policy.Key != nil && holds == retryRole {
		keys = append(keys, "dead-letter-routing-key")
	}

	overflow := cmp.Or(q.policy.Overflow, q.arguments.Overflow)
	// A quorum queue takes the second of these for drop-head.
	refuses := overflow == rejectPublish || overflow == "reject-publish-dlx" && q.kind == provider.Classic
	if refuses {
		return keys
	}
	if q.policy.MaxLength != nil {
		keys = append(keys, "max-length")
	}
	if q.policy.MaxBytes != nil {
		keys = append(keys, "max-length-bytes")
	}
	// Even without a bound, it makes RabbitMQ move due retries without a confirm.
	bounded := q.policy.MaxLength != nil || q.policy.MaxBytes != nil
	if q.policy.Overflow != "" && (bounded || holds == retryRole) {
		keys = append(keys, "overflow")
	}
	return keys
}

// advise warns with the command that sets a policy. Only one policy applies to
// a queue, so where the operator has one, the advice is to add to it. The state
// is looked up if it is nil.
func (c *conn) advise(queue, message string, q *queueState, needed definition) {
	if q == nil {
		q, _ = c.inspect(context.Background(), queue) // The command is safe under any policy.
	}
	if q != nil && q.confirmsMoves() && needed == confirmedMoves {
		return
	}
	body, _ := json.Marshal(needed) // Numbers and strings always encode.
	if q != nil && q.policyName != "" {
		c.warn(queue, message, "policy", q.policyName, "add_to_policy", string(body))
		return
	}
	c.warn(queue, message, "command", policyCommand(c.endpoint.Tenant, queue, string(body)))
}

// policyCommand gives the policy a priority below any that an operator would
// choose, so that it never takes the place of another.
func policyCommand(tenant, queue, body string) string {
	return fmt.Sprintf("rabbitmqctl set_policy --vhost=%s --priority=-1000000 --apply-to=quorum_queues %s %s %s",
		shellQuote(tenant), shellQuote("godwit-"+queue), shellQuote("^"+regexp.QuoteMeta(queue)+`\z`), shellQuote(body))
}

// shellQuote makes one word of any text. Characters that a terminal would act
// on are written as escapes, and so are quotes.
func shellQuote(text string) string {
	plain := !strings.ContainsFunc(text, func(r rune) bool { return r == '\'' || !unicode.IsPrint(r) })
	if plain {
		return "'" + text + "'"
	}
	var word strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&word, `\x%02x`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}
