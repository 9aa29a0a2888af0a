package jetstream

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

func TestAQueueOutlivesItsRecordOfDeliveries(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]string{"lasting": nil, "expiring": {"Expires", "600000"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			p := newEmbedded(t, dir)
			r := dial(t, p, 0)
			source := r.declare("work", options...)
			r.publish(source, "acked", "returned", "waiting")
			s := r.subscribe(source)
			check(t, r.expect(s, "acked").Ack())
			r.expect(s, "returned")
			s.Close()
			s = r.subscribe(source)
			r.expect(s, "returned")
			s.Close()
			r.awaitCount(source, 2)
			path := filepath.Join(streamsDir(dir), r.streamOf(source), "obs", queueConsumer, consumerStateFile)
			check(t, p.Embedded.Close())

			state, err := os.ReadFile(path)
			check(t, err)
			for length := range len(state) + 1 {
				expectEqual(t, "whether the server's state is whole", isWholeState(state[:length]), length == len(state))
			}
			check(t, os.WriteFile(path, make([]byte, len(state)), 0o600))

			p = newEmbedded(t, dir)
			r = dial(t, p, 0)
			s = r.subscribe(r.declare("work", options...))
			defer s.Close()
			r.expect(s, "returned")
			r.expect(s, "waiting")
			expectEqual(t, "the state", p.StoreCondition().State, provider.StoreOK)
		})
	}
}

func FuzzIsWholeState(f *testing.F) {
	f.Add([]byte{stateMagic, stateVersion, 1, 1, 2, 2, 1, 9, 1, 1, 0, 1, 1, 1})
	f.Fuzz(func(t *testing.T, state []byte) {
		if isWholeState(state) && isWholeState(state[:len(state)-1]) {
			t.Errorf("%x is whole without its last byte too", state)
		}
	})
}
