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

// Reply decodes the one reply that was kept. It returns nil if there was none.
func (rn *Runner) Reply() (*result.Reply, error) {
	if rn.sample.after.Load() == 0 {
		return nil, nil
	}
	codec := rn.Source.Codec
	message, err := codec.Decode(rn.Method.Output(), rn.sample.raw)
	if err != nil {
		return nil, fmt.Errorf("the first reply is not a %s: %w", rn.Method.Output().FullName(), err)
	}
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(wire)
	reply := &result.Reply{Digest: hex.EncodeToString(digest[:]), Size: len(wire)}
	// An Any of a type outside the schema has no JSON form; the digest remains.
	var compact bytes.Buffer
	if text, err := (protojson.MarshalOptions{Resolver: codec.Types}).Marshal(message); err == nil && json.Compact(&compact, text) == nil {
		compact.Truncate(min(compact.Len(), maxSampleText))
		reply.Sample = strings.ToValidUTF8(compact.String(), "")
	}
	return reply, nil
}
