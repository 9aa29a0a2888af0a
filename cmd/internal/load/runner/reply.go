package runner

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

const maxSampleText = 1024

// replySample keeps the reply to the lowest-numbered request that got one.
type replySample struct {
	after atomic.Int64 // that request's number plus one; 0 until there is one
	mu    sync.Mutex   // guards raw, and changes to after
	raw   []byte
}

func (s *replySample) wants(number int64) bool {
	after := s.after.Load()
	return after == 0 || number < after
}

func (s *replySample) offer(number int64, raw []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wants(number) {
		s.raw = bytes.Clone(raw)
		s.after.Store(number + 1)
	}
}

// Reply decodes the one reply that was kept, which is the first step's.
// It returns nil if there was none.
func (rn *Runner) Reply() (*result.Reply, error) {
	if rn.sample.after.Load() == 0 {
		return nil, nil
	}
	step := rn.Plan.Calls[0]
	codec, output := step.Source.Codec, step.Method.Output()
	message, err := codec.Decode(output, rn.sample.raw)
	if err != nil {
		return nil, fmt.Errorf("the first reply is not a %s: %w", output.FullName(), err)
	}
	digest, size, err := payload.Digest(message)
	if err != nil {
		return nil, err
	}
	sample := cut(string(asJSON(codec, output, rn.sample.raw)))
	return &result.Reply{Digest: digest, Size: size, Sample: sample}, nil
}

// asJSON returns a message as compact JSON, with the parts that protobuf JSON has no form for.
func asJSON(codec *payload.Codec, md protoreflect.MessageDescriptor, raw []byte) json.RawMessage {
	return json.RawMessage(codec.Show(md, raw, payload.Style{}).JSON)
}

// cut shortens text that a result repeats.
func cut(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxSampleText)], "")
}
