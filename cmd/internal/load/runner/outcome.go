package runner

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/expect"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
)

// outcome is one finished call, or one run of a scenario. Times are from the
// start of the run.
type outcome struct {
	due, begin, end time.Duration
	err             error
	cutOff          bool
	skip            bool // it is left out of the figures
	unmet           bool

	// The rest is only for a call.
	heard          time.Duration // when its last reply came, or else begin
	unanswered     bool          // it was ended from this side while it waited
	sent, received int64
	filled         bool // some reply was not an empty message
	short          bool // the server ended its stream before stream-call-count
	request        []byte
	verdict        *expect.Verdict // nil without checks
}

// failure returns the error, unless an expectation allows it.
func (o *outcome) failure() error {
	if o.verdict != nil && o.verdict.Accepted {
		return nil
	}
	return o.err
}

// problem describes why a call did not succeed, or returns nil.
func (o *outcome) problem(step *scenario.Step) error {
	if err := o.failure(); err != nil {
		s := status.Convert(err)
		return fmt.Errorf("%s: %s", s.Code(), strconv.Quote(cut(s.Message())))
	}
	if !o.unmet {
		return nil
	}
	failure := o.verdict.Failures[0]
	example := o.example(step, failure)
	return errors.New(step.Checks.List[failure.Check].Expression + ": " + strconv.Quote(example.Reason) + ", with the reply " + example.Reply)
}

func (o *outcome) example(step *scenario.Step, failure expect.Failure) result.Example {
	codec := step.Source.Codec
	example := result.Example{
		Reason: cut(failure.Reason), Status: status.Code(o.err).String(),
		Request: cut(string(asJSON(codec, step.Method.Input(), o.request))),
	}
	if o.received > 0 {
		example.Reply = cut(string(asJSON(codec, step.Method.Output(), failure.Reply)))
	}
	return example
}
