package jetstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// damage is what the embedded server could not load. The server only warns of
// it, and then answers as if those streams had been deleted.
type damage struct {
	// unloaded holds the names of streams that have a directory and nothing more.
	unloaded map[string]bool
	// findings are for the operator.
	findings []string
}

func streamsDir(dir string) string {
	return filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

// listStreams passes over what the server was deleting, whose names start with a dot.
func listStreams(dir string) ([]string, error) {
	entries, err := os.ReadDir(streamsDir(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// checkConsumers runs before the server starts. A queue with Expires keeps
// messages only while it has a consumer, so the server would empty one whose
// consumer it cannot load.
func checkConsumers(dir string) error {
	names, err := listStreams(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(streamsDir(dir), name)
		consumer := filepath.Join(path, "obs", queueConsumer)
		_, absent := os.Stat(consumer)
		if absent != nil || loadable(consumer) {
			continue
		}
		config := readMetadata(path)
		if config != nil && config.Retention == server.InterestPolicy && holdsBlocks(path) {
			return fmt.Errorf("the consumer in %s is damaged, and starting would empty queue %q; restore that directory, or remove it to give the queue up",
				consumer, config.Description)
		}
	}
	return nil
}

func loadable(consumerDir string) bool {
	text, err := os.ReadFile(filepath.Join(consumerDir, server.JetStreamMetaFile))
	_, noSum := os.Stat(filepath.Join(consumerDir, server.JetStreamMetaFileSum))
	return err == nil && noSum == nil && json.Valid(text)
}

// holdsBlocks reports whether anything was ever written to a stream. One that a
// crash caught half made has nothing to lose.
func holdsBlocks(streamDir string) bool {
	entries, err := os.ReadDir(filepath.Join(streamDir, "msgs"))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if filepath.Ext(entry.Name()) == ".blk" && (err != nil || info.Size() > 0) {
			return true
		}
	}
	return false
}

// surveyDamage compares the directory with what a server that has just started
// made of it.
func surveyDamage(s *server.Server, dir string) (*damage, error) {
	account, err := s.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true})
	if err != nil {
		return nil, err
	}
	found := &damage{unloaded: make(map[string]bool)}
	loaded := make(map[string]bool)
	for _, stream := range account.Streams {
		loaded[stream.Name] = true
	}
	names, err := listStreams(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		path := filepath.Join(streamsDir(dir), name)
		// Leases last seconds, so a new stream of them is as good as the old.
		if loaded[name] || name == leaseStream || !holdsBlocks(path) {
			continue
		}
		found.unloaded[name] = true
		found.findings = append(found.findings, path+" failed to load")
	}
	// A new registry would hide every source, and their publishes would be
	// confirmed as unroutable.
	registryGone := !loaded[registryStream] && !found.unloaded[registryStream]
	if registryGone && slices.ContainsFunc(names, isSourceStream) {
		found.unloaded[registryStream] = true
		found.findings = append(found.findings, filepath.Join(streamsDir(dir), registryStream)+
			" is missing, and the sources cannot be found without it; restore it, or use a new data directory")
	}
	return found, nil
}

func isSourceStream(name string) bool {
	return strings.HasPrefix(name, queuePrefix) || strings.HasPrefix(name, streamPrefix)
}
