package jetstream

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
)

// The first release kept a retry in a queue with MessageTTL by exempting it from
// the stream's maximum age. A running server honours that, but one that is
// starting deletes the retry. So such a stream starts without its maximum age,
// and gets it back once it is loaded.

const (
	// maxAgeKey holds that age in the stream's metadata meanwhile.
	maxAgeKey = "godwit.max_age"
	// exemption is the retry's header, as a block holds it.
	exemption = natsjs.MsgTTLHeader + ": never\r\n"
)

// suspendMaxAges returns the streams whose maximum age is to be resumed.
func suspendMaxAges(dir string) (map[string]time.Duration, error) {
	names, err := listStreams(dir)
	if err != nil {
		return nil, err
	}
	suspended := make(map[string]time.Duration)
	for _, name := range names {
		path := filepath.Join(streamsDir(dir), name)
		info := readMetadata(path)
		if info == nil || !strings.HasPrefix(name, queuePrefix) {
			continue
		}
		if info.MaxAge > 0 && info.AllowMsgTTL && holdsExemption(path) {
			if info.Metadata == nil {
				info.Metadata = make(map[string]string)
			}
			info.Metadata[maxAgeKey] = info.MaxAge.String()
			info.MaxAge = 0
			if err := writeMetadata(path, info); err != nil {
				return nil, err
			}
		}
		if age, err := time.ParseDuration(info.Metadata[maxAgeKey]); err == nil {
			suspended[name] = age
		}
	}
	return suspended, nil
}

func (run *instance) resumeMaxAges(suspended map[string]time.Duration) error {
	if len(suspended) == 0 {
		return nil
	}
	connection, err := nats.Connect("", nats.InProcessServer(run.server))
	if err != nil {
		return err
	}
	defer connection.Close()
	js, err := natsjs.New(connection, natsjs.WithDefaultTimeout(requestTimeout))
	if err != nil {
		return err
	}
	for name, age := range suspended {
		if run.damage.unloaded[name] {
			continue
		}
		stream, err := js.Stream(context.Background(), name)
		if err != nil {
			return err
		}
		config := stream.CachedInfo().Config
		config.MaxAge = age
		delete(config.Metadata, maxAgeKey)
		if _, err := js.UpdateStream(context.Background(), config); err != nil {
			return err
		}
	}
	return nil
}

func holdsExemption(streamDir string) bool {
	dir := filepath.Join(streamDir, "msgs")
	entries, _ := os.ReadDir(dir) // The server reports what cannot be read.
	for _, entry := range entries {
		block, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err == nil && bytes.Contains(block, []byte(exemption)) {
			return true
		}
	}
	return false
}

// readMetadata returns nil for metadata that the server would not load either.
func readMetadata(streamDir string) *server.FileStreamInfo {
	text, textErr := os.ReadFile(filepath.Join(streamDir, server.JetStreamMetaFile))
	sum, sumErr := os.ReadFile(filepath.Join(streamDir, server.JetStreamMetaFileSum))
	if textErr != nil || sumErr != nil || !bytes.Equal(sum, checksum(streamDir, text)) {
		return nil
	}
	info := new(server.FileStreamInfo)
	if json.Unmarshal(text, info) != nil {
		return nil
	}
	return info
}

// writeMetadata has both files on the disk before it puts either in place.
func writeMetadata(streamDir string, info *server.FileStreamInfo) error {
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	const suffix = ".new"
	textPath, sumPath := filepath.Join(streamDir, server.JetStreamMetaFile), filepath.Join(streamDir, server.JetStreamMetaFileSum)
	if err := writeSynced(textPath+suffix, text); err != nil {
		return err
	}
	if err := writeSynced(sumPath+suffix, checksum(streamDir, text)); err != nil {
		return err
	}
	if err := os.Rename(textPath+suffix, textPath); err != nil {
		return err
	}
	return os.Rename(sumPath+suffix, sumPath)
}

func writeSynced(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

func checksum(streamDir string, text []byte) []byte {
	sum := serverHash(filepath.Base(streamDir))
	_, _ = sum.Write(text) // A hash takes every write.
	return hex.AppendEncode(nil, sum.Sum(nil))
}
