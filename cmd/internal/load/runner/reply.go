package runner

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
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
		s.raw = raw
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
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(wire)
	sample := cut(string(asJSON(codec, output, rn.sample.raw)))
	return &result.Reply{Digest: hex.EncodeToString(digest[:]), Size: len(wire), Sample: sample}, nil
}

// asJSON returns a message as compact protobuf JSON. One that has no such
// form, as with an Any of an unknown type, is shown as its bytes and the reason.
func asJSON(codec *payload.Codec, md protoreflect.MessageDescriptor, raw []byte) json.RawMessage {
	var text []byte
	message, err := codec.Decode(md, raw)
	if err == nil {
		text, err = protojson.MarshalOptions{Resolver: codec.Types}.Marshal(message)
	}
	if err != nil {
		text, _ = json.Marshal(struct { // these types cannot fail
			Error string `json:"@error"`
			Bytes []byte `json:"@bytes"`
		}{err.Error(), raw})
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, text) // both encoders write valid JSON
	return compact.Bytes()
}

// cut shortens text that a result repeats.
func cut(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxSampleText)], "")
}
