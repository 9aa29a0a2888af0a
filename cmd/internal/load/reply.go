package load

import "google.golang.org/protobuf/proto"

// ReplyKind describes the replies that Env.OnReply is shown for one step.
type ReplyKind struct {
	Step   string // empty without scenarios
	Decode func(reply []byte) (proto.Message, error)
	// SameRequest is set if every call sends the same, and Streams if a call may get many replies.
	SameRequest, Streams bool
	// Timed is set if the clock decides how many messages a stream has.
	Timed bool
}

// ReplyKinds returns a ReplyKind for each step, or one for a test of one method.
func (t *Test) ReplyKinds() []ReplyKind {
	var kinds []ReplyKind
	for _, step := range t.runner.Plan.Measured {
		kinds = append(kinds, ReplyKind{
			Step: step.Name,
			Decode: func(reply []byte) (proto.Message, error) {
				return step.Source.Codec.Decode(step.Method.Output(), reply)
			},
			SameRequest: step.Source.Constant(), Streams: step.Method.IsStreamingServer(), Timed: step.Config.StreamCallDuration > 0,
		})
	}
	return kinds
}
