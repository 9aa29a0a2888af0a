package load

import "google.golang.org/protobuf/proto"

// DecodeReply decodes what Env.OnReply was shown in a test of one method.
func (t *Test) DecodeReply(reply []byte) (proto.Message, error) {
	return t.runner.Plan.Calls[0].Source.Codec.Decode(t.Method().Output(), reply)
}

// RepliesAlike reports whether every reply of the test answers the same request.
func (t *Test) RepliesAlike() bool {
	steps := t.runner.Plan.Measured
	return len(steps) == 1 && steps[0].Source.Constant() && !t.Method().IsStreamingServer()
}
