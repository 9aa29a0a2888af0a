package expect

import (
	"errors"
	"fmt"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// A stream is kept for replies up to these limits.
const (
	maxReplies    = 100_000
	maxReplyBytes = 64 << 20
)

var (
	errFalse   = errors.New("false")
	errNoReply = errors.New("the call had no reply")
)

// Call is what expressions see of a call beside its replies.
type Call struct {
	Request         []byte // the first message, in the run's codec
	Row             map[string]any
	Vars            *Vars
	Header, Trailer metadata.MD
}

// Failure is a check that did not hold.
type Failure struct {
	Check  int // its index in Checks.List
	Reason string
	Reply  []byte // the message that it saw, or nil
}

// Verdict is the outcome of a call's checks. It is valid until the next Begin.
type Verdict struct {
	Accepted bool   // the call failed, with a status that the expectations allow
	Checked  uint64 // has bit i set if check i was evaluated
	Failures []Failure
}

// Checker evaluates the checks of one step, for one call at a time.
type Checker struct {
	Call
	checks  *Checks
	verdict Verdict
	failed  uint64 // like Verdict.Checked
	values  []ref.Val

	status     *status.Status
	received   int
	latest     []byte
	reply      ref.Val // latest, once an expression has needed it
	replies    [][]byte
	replyBytes int
}

// NewChecker returns a Checker with memory of its own.
func (c *Checks) NewChecker() *Checker {
	return &Checker{checks: c, values: make([]ref.Val, len(c.List))}
}

// Begin starts a call.
func (k *Checker) Begin(call Call) {
	*k = Checker{Call: call, checks: k.checks, values: k.values, verdict: Verdict{Failures: k.verdict.Failures[:0]}}
}

// Message takes the call's next reply, which must not change afterwards.
func (k *Checker) Message(raw []byte) {
	k.received++
	k.latest, k.reply = raw, nil
	if k.checks.keepsAll && !k.overflowed() {
		k.replies = append(k.replies, raw)
		k.replyBytes += len(raw)
	}
	for i := range k.checks.List {
		if k.checks.List[i].eachMessage && k.failed&(1<<i) == 0 {
			k.evaluate(i)
		}
	}
}

func (k *Checker) overflowed() bool {
	return len(k.replies) > maxReplies || k.replyBytes > maxReplyBytes
}

// SoFar returns the verdict on the messages of a call that will not be ended.
func (k *Checker) SoFar() *Verdict { return &k.verdict }

// End judges a call that ended with err and, if all is well, saves its variables.
func (k *Checker) End(err error) *Verdict {
	if err != nil && !k.checks.judgesCalls {
		return &k.verdict
	}
	k.status = status.Convert(err)
	for i := range k.checks.List {
		check := &k.checks.List[i]
		switch {
		case check.Save != "":
			// A save after a failure would only fail for the same reason.
			if k.failed == 0 {
				k.evaluate(i)
			}
		case err != nil && check.readsReply && !check.readsStatus:
		case !check.eachMessage || k.received == 0:
			k.evaluate(i)
		}
	}
	if k.failed == 0 {
		k.save()
	}
	k.verdict.Accepted = err != nil && k.failed == 0
	return &k.verdict
}

// save comes after every evaluation, so that all of a step's expressions see
// the variables with the types that they were checked with.
func (k *Checker) save() {
	for i := range k.checks.List {
		if name := k.checks.List[i].Save; name != "" {
			if err := k.Vars.set(name, k.values[i], k.checks.codec); err != nil {
				k.fail(i, err)
			}
		}
	}
}

func (k *Checker) evaluate(i int) {
	check := &k.checks.List[i]
	k.verdict.Checked |= 1 << i
	value, _, err := check.program.Eval((*activation)(k))
	if err == nil && check.Save == "" && value != types.True {
		err = errFalse
	}
	if err != nil {
		k.fail(i, err)
	}
	k.values[i] = value
}

func (k *Checker) fail(i int, err error) {
	reason := err.Error()
	if k.checks.List[i].eachMessage && k.received > 0 {
		reason = fmt.Sprintf("%s, for message %d", reason, k.received)
	}
	k.failed |= 1 << i
	k.verdict.Failures = append(k.verdict.Failures, Failure{Check: i, Reason: reason, Reply: k.latest})
}

// activation works a variable out only when an expression asks for it.
type activation Checker

func (*activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	switch name {
	case "reply":
		if a.received == 0 {
			return types.WrapErr(errNoReply), true
		}
		if a.reply == nil {
			a.reply = a.decode(a.checks.method.Output(), a.latest)
		}
		return a.reply, true
	case "replies":
		return a.allReplies(), true
	case "request":
		return a.decode(a.checks.method.Input(), a.Request), true
	case "status":
		return types.String(a.status.Code().String()), true
	case "status.code":
		return types.Int(a.status.Code()), true
	case "status.message":
		return types.String(a.status.Message()), true
	case "metadata":
		return joined(metadata.Join(a.Header, a.Trailer)), true
	case "headers":
		return joined(a.Header), true
	case "trailers":
		return joined(a.Trailer), true
	case "row":
		return a.Row, true
	}
	value, ok := a.Vars.values[strings.TrimPrefix(name, varsPrefix)]
	return value, ok
}

func (a *activation) decode(md protoreflect.MessageDescriptor, raw []byte) ref.Val {
	var message proto.Message
	var err error
	if codec := a.checks.codec; codec.JSON {
		message, err = codec.Decode(md, raw)
	} else {
		// Looking for missing required fields would add a third to the decoding (bench/scenario.sh).
		message = dynamicpb.NewMessage(md)
		err = proto.UnmarshalOptions{Resolver: codec.Types, AllowPartial: true, Merge: true}.Unmarshal(raw, message)
	}
	if err != nil {
		return types.NewErr("the message is not a %s: %v", md.FullName(), err)
	}
	return a.checks.adapter.NativeToValue(message)
}

func (a *activation) allReplies() ref.Val {
	if (*Checker)(a).overflowed() {
		return types.NewErr("replies holds at most %d messages and %d MiB; use reply to check each message", maxReplies, maxReplyBytes>>20)
	}
	list := make([]ref.Val, len(a.replies))
	for i, raw := range a.replies {
		list[i] = a.decode(a.checks.method.Output(), raw)
		if types.IsError(list[i]) {
			return list[i]
		}
	}
	return types.NewRefValList(a.checks.adapter, list)
}

// joined puts commas between the values of one key, as HTTP does.
func joined(md metadata.MD) map[string]string {
	flat := make(map[string]string, len(md))
	for key, values := range md {
		flat[key] = strings.Join(values, ",")
	}
	return flat
}
