package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// defaultLimit is a quorum queue's delivery limit unless something sets one.
	defaultLimit int64 = 20
	// noLimit stands in for -1, with which RabbitMQ would requeue at the back. A
	// policy's lower limit still wins.
	noLimit int64 = math.MaxInt32

	atLeastOnce   = "at-least-once"
	rejectPublish = "reject-publish"
)

// queueArgumentValues are the arguments of a queue that matter here.
type queueArgumentValues struct {
	TTL           *int64  `json:"x-message-ttl"`
	Expires       *int64  `json:"x-expires"`
	MaxAge        *string `json:"x-max-age"`
	SingleActive  bool    `json:"x-single-active-consumer"`
	DeliveryLimit *int64  `json:"x-delivery-limit"`
	Exchange      *string `json:"x-dead-letter-exchange"`
	Key           *string `json:"x-dead-letter-routing-key"`
	Strategy      string  `json:"x-dead-letter-strategy"`
	Overflow      string  `json:"x-overflow"`
}

// policyValues are what the policies on a queue come to.
type policyValues struct {
	TTL           *int64  `json:"message-ttl"`
	Expires       *int64  `json:"expires"`
	MaxAge        *string `json:"max-age"`
	DeliveryLimit *int64  `json:"delivery-limit"`
	Exchange      *string `json:"dead-letter-exchange"`
	Key           *string `json:"dead-letter-routing-key"`
	Strategy      string  `json:"dead-letter-strategy"`
	Overflow      string  `json:"overflow"`
	MaxLength     *int64  `json:"max-length"`
	MaxBytes      *int64  `json:"max-length-bytes"`
}

// insight says how much of a queue is known.
type insight int

const (
	knowsNothing insight = iota
	// knowsArguments is as far as AMQP gets, by declaring until nothing differs.
	knowsArguments
	// knowsPolicies needs the management API.
	knowsPolicies
)

// A queueState is a queue as it was when its source was declared, which may not
// be as the source asks. It does not change after that.
type queueState struct {
	insight    insight
	kind       provider.Kind
	arguments  queueArgumentValues
	policy     policyValues
	policyName string
	// deadLetters is nil if a rejected message is dropped.
	deadLetters *route
}

// A route is where dead letters go.
type route struct {
	exchange string
	// key is nil if each message keeps its own.
	key     *string
	support support
}

// support is what RabbitMQ itself would do to send a message along a route.
type support int

const (
	unknownToBroker support = iota
	unconfirmedByBroker
	confirmedByBroker
)

// inspect asks the management API about a queue.
func (c *conn) inspect(ctx context.Context, name string) (*queueState, error) {
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	type reply struct {
		Kind       provider.Kind       `json:"type"`
		Arguments  queueArgumentValues `json:"arguments"`
		PolicyName string              `json:"policy"`
		// Some versions give an empty list for no policy.
		Policy json.RawMessage `json:"effective_policy_definition"`
	}
	queue, err := get[reply](ctx, c.management, "queues", withoutStatistics, name)
	if err != nil {
		return nil, err
	}
	state := &queueState{insight: knowsPolicies, kind: queue.Kind, arguments: queue.Arguments, policyName: queue.PolicyName}
	if strings.HasPrefix(string(queue.Policy), "{") {
		err = json.Unmarshal(queue.Policy, &state.policy)
	}
	return state, err
}

// examine finds out what a declared source's queue is like, and refuses a
// source that asks for what the queue cannot be given.
func (c *conn) examine(ctx context.Context, source *provider.Source, adopted bool) (*queueState, error) {
	state, err := c.inspect(ctx, source.Name)
	if err != nil {
		c.warn("", noManagement, "error", err)
		state, err = c.deduce(source, adopted)
	}
	if err != nil {
		return nil, err
	}
	if source.Kind == provider.Stream && state.kind != provider.Stream {
		return nil, status.Errorf(codes.FailedPrecondition, "%q is a %s queue in RabbitMQ, so a STREAM source needs another name", source.Name, state.kind)
	}
	if err := state.routeDeadLetters(source); err != nil {
		return nil, err
	}
	if option := state.unmet(source); option != "" {
		return nil, unappliedError(source, option)
	}
	return state, nil
}

// deduce learns a queue's arguments from the declarations that RabbitMQ accepts.
func (c *conn) deduce(source *provider.Source, adopted bool) (*queueState, error) {
	if !adopted {
		return declaredState(source, queueArguments(source))
	}
	bare := *source
	bare.DeadLetter = nil
	var refusals []error
	for _, arguments := range []amqp.Table{plainArguments(source), plainArguments(&bare), queueArguments(&bare)} {
		err := c.withChannel(declareQueueWith(source.Name, arguments))
		if err == nil {
			return declaredState(source, arguments)
		}
		refusals = append(refusals, err)
	}
	// A refusal names the first argument that differs.
	asked := plainArguments(source)
	for argument, option := range map[string]string{
		amqp.QueueMessageTTLArg: "MessageTTL", amqp.StreamMaxAgeArg: "MessageTTL", amqp.QueueTTLArg: "Expires",
		amqp.SingleActiveConsumerArg: singleActiveOption(source),
	} {
		implied := argument == amqp.QueueTTLArg && source.ExpiresImplied
		for _, refusal := range refusals {
			if asked[argument] != nil && !implied && strings.Contains(refusal.Error(), "inequivalent arg '"+argument+"'") {
				return nil, unappliedError(source, option)
			}
		}
	}
	return &queueState{kind: source.Kind}, nil
}

func declaredState(source *provider.Source, arguments amqp.Table) (*queueState, error) {
	text, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	state := &queueState{insight: knowsArguments, kind: source.Kind}
	return state, json.Unmarshal(text, &state.arguments)
}

// routeDeadLetters settles where rejected messages go. The proxy can send them
// wherever a subscriber asks, but not those that expire inside RabbitMQ, and it
// has nowhere to keep the wish of a client that only declares.
func (q *queueState) routeDeadLetters(source *provider.Source) error {
	if exchange := cmp.Or(q.arguments.Exchange, q.policy.Exchange); exchange != nil {
		q.deadLetters = &route{exchange: *exchange, key: cmp.Or(q.arguments.Key, q.policy.Key), support: unconfirmedByBroker}
		if q.confirmsMoves() {
			q.deadLetters.support = confirmedByBroker
		}
	}
	asked, own := source.DeadLetter, q.deadLetters
	switch {
	case asked == nil, own.serves(asked):
		return nil
	case own != nil && q.arguments.Exchange == nil:
		return status.Errorf(codes.FailedPrecondition, "DeadLetterAddress and DeadLetterSubject cannot be applied to %q, because a policy sends its dead letters elsewhere", source.Name)
	case q.expiresMessages():
		return unappliedError(source, "DeadLetterAddress or DeadLetterSubject")
	case source.DeclareOnly && q.insight != knowsNothing:
		return status.Errorf(codes.FailedPrecondition,
			"DeadLetterAddress and DeadLetterSubject cannot be applied to %q by declare_only, because it exists with other settings; give them in every subscription instead, or use a new name", source.Name)
	}
	q.deadLetters = &route{exchange: asked.Address, key: &asked.Subject}
	return nil
}

// serves reports whether the route leads where a client asks. Messages that
// keep their keys do, by way of catchOriginalKeys, unless a subject was named.
func (r *route) serves(asked *provider.DeadLetter) bool {
	switch {
	case r == nil || r.exchange != asked.Address:
		return false
	case r.key == nil:
		return asked.Implied
	}
	return *r.key == asked.Subject
}

// unmet names a setting of the source that the queue does not have.
func (q *queueState) unmet(source *provider.Source) string {
	if q.insight == knowsNothing {
		return ""
	}
	asked := plainArguments(source)
	switch {
	case differs(asked[amqp.QueueMessageTTLArg], q.arguments.TTL, q.policy.TTL):
		return "MessageTTL"
	case differs(asked[amqp.StreamMaxAgeArg], q.arguments.MaxAge, q.policy.MaxAge):
		return "MessageTTL"
	case !source.ExpiresImplied && differs(asked[amqp.QueueTTLArg], q.arguments.Expires, q.policy.Expires):
		return "Expires"
	case asked[amqp.SingleActiveConsumerArg] != nil && !q.arguments.SingleActive:
		return singleActiveOption(source)
	}
	return ""
}

// differs reports whether a value was asked for that neither the queue's
// argument nor a policy gives it. Of two durations the shorter applies.
func differs[T int64 | string](asked any, argument, policy *T) bool {
	want, ok := asked.(T)
	switch {
	case !ok, argument != nil && *argument == want:
		return false
	case policy == nil || *policy != want:
		return true
	}
	// A stream's age, which is text, is the policy's alone.
	_, isAge := asked.(string)
	return !isAge && argument != nil && *argument < want
}

func singleActiveOption(source *provider.Source) string {
	if source.SingleActive {
		return "single_active_consumer"
	}
	return "exclusive"
}

func unappliedError(source *provider.Source, option string) error {
	return status.Errorf(codes.FailedPrecondition,
		"%s cannot be applied to %q, which exists with another setting; subscribe with the setting that it has, or use a new name", option, source.Name)
}

// counts reports whether the queue counts a message's returns.
func (q *queueState) counts() bool { return q.kind == provider.Quorum }

func (q *queueState) expiresMessages() bool { return q.arguments.TTL != nil || q.policy.TTL != nil }

// confirmsMoves follows RabbitMQ: an argument decides the strategy, and a
// policy the overflow, without which the strategy has no effect.
func (q *queueState) confirmsMoves() bool {
	return q.insight == knowsPolicies && q.kind == provider.Quorum &&
		cmp.Or(q.arguments.Strategy, q.policy.Strategy) == atLeastOnce && cmp.Or(q.policy.Overflow, q.arguments.Overflow) == rejectPublish
}

// policyLimit is the delivery limit that an operator chose, in a policy or as
// an argument, or noLimit.
func (q *queueState) policyLimit() int64 {
	limit := noLimit
	for _, set := range [...]*int64{q.arguments.DeliveryLimit, q.policy.DeliveryLimit} {
		if set != nil && *set >= 0 {
			limit = min(limit, *set)
		}
	}
	return limit
}

// limit is the most returns that a message is sure to survive.
func (q *queueState) limit() int64 {
	unset := q.arguments.DeliveryLimit == nil && q.policy.DeliveryLimit == nil
	if unset || q.insight != knowsPolicies {
		return min(q.policyLimit(), defaultLimit)
	}
	return q.policyLimit()
}

// renewAt leaves half of the limit for returns that the proxy cannot prevent,
// such as those of its own crashes.
func (q *queueState) renewAt() int64 { return max(q.limit()/2, 1) }

// stateOf returns what Declare last found out about a source's queue, or finds it out again.
func (c *conn) stateOf(ctx context.Context, source *provider.Source) (*queueState, error) {
	c.mu.Lock()
	state := c.states[source]
	delete(c.states, source)
	c.mu.Unlock()
	if state != nil {
		return state, nil
	}
	return c.examine(ctx, source, true)
}
