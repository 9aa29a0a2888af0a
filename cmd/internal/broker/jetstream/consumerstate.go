package jetstream

import (
	"encoding/binary"
	"log/slog"
	"os"
	"path/filepath"
)

// The server cannot load a consumer whose record of deliveries is corrupt, and
// then refuses to create it again, so that its queue takes messages and yields
// none. That record is not needed to find the messages: acknowledged ones have
// left the stream, and a consumer without it delivers all the others.

const (
	consumerStateFile = "o.dat"
	// A state is these two bytes, and then variable-length integers: four
	// positions, the pending deliveries, and the counts of redeliveries.
	stateMagic   = 22
	stateVersion = 2
)

// dropCorruptStates runs before the server starts.
func dropCorruptStates(dir string, log *slog.Logger) error {
	names, err := listStreams(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(streamsDir(dir), name, "obs", queueConsumer, consumerStateFile)
		state, _ := os.ReadFile(path) // A queue that has delivered nothing has none.
		if len(state) == 0 || isWholeState(state) {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		log.Warn("removed a queue's corrupt record of deliveries; its messages are kept, and their counts of failures start again", "file", path)
	}
	return nil
}

func isWholeState(state []byte) bool {
	if len(state) < 2 || state[0] != stateMagic || state[1] != stateVersion {
		return false
	}
	var numbers []uint64
	for rest := state[2:]; len(rest) > 0; {
		number, size := binary.Uvarint(rest)
		if size <= 0 {
			return false
		}
		numbers = append(numbers, number)
		rest = rest[size:]
	}
	const positions = 4
	if len(numbers) <= positions {
		return false
	}
	pending, rest := numbers[positions], numbers[positions+1:]
	if pending > 0 {
		// A time comes first, and then three numbers for each delivery.
		if pending > uint64(len(rest)) || 1+3*pending > uint64(len(rest)) {
			return false
		}
		rest = rest[1+3*pending:]
	}
	if len(rest) == 0 {
		return false
	}
	redelivered, pairs := rest[0], rest[1:]
	return len(pairs)%2 == 0 && redelivered == uint64(len(pairs)/2)
}
