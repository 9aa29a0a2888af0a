package load

import "google.golang.org/protobuf/proto"

// DecodeReply decodes what Env.OnReply was shown in a test of one method.
func (t *Test) DecodeReply(reply []byte) (proto.Message, error) {
	return t.runner.Source.Codec.Decode(t.runner.Method.Output(), reply)
}

// RepliesAlike reports whether every reply of the test answers the same request.
func (t *Test) RepliesAlike() bool {
	_, constantMetadata := t.runner.Source.ConstantMetadata()
	return t.runner.Source.Constant() && constantMetadata && !t.runner.Method.IsStreamingServer()
}
