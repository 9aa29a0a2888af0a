package jetstream

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/highwayhash"
)

// The server says nothing when it passes over a message whose checksum is wrong,
// or cuts a block off at one. So the proxy reads the blocks before the server
// does, and keeps a copy of any that is damaged.

const (
	// evidenceDir holds those copies. The store is damaged until it is removed.
	evidenceDir = "damaged"
	// stoppedFile is there from a clean stop until the next start.
	stoppedFile = "STOPPED"

	// A record is its length in 4 bytes, a sequence and a time in 16, the
	// subject's length in 2, the subject, the headers' length in 4 if hasHeaders
	// is set in the record's length, the headers and payload, and a checksum in 8.
	recordHead = 22
	recordSum  = 8
	hasHeaders = 1 << 31
)

// takeStopMark reports whether the last stop was clean, and forgets it.
func takeStopMark(dir string) bool { return os.Remove(filepath.Join(dir, stoppedFile)) == nil }

// leaveStopMark may fail, since without the mark the next check is only more lenient.
func leaveStopMark(dir string) { _ = os.WriteFile(filepath.Join(dir, stoppedFile), nil, 0o600) }

func checkBlocks(dir string, stoppedCleanly bool) error {
	names, err := listStreams(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if name == leaseStream {
			continue
		}
		blocks := filepath.Join(streamsDir(dir), name, "msgs")
		entries, _ := os.ReadDir(blocks) // The server fails to load a stream that cannot be read.
		for _, entry := range entries {
			index, isBlock := strings.CutSuffix(entry.Name(), ".blk")
			if !isBlock {
				continue
			}
			block, err := os.ReadFile(filepath.Join(blocks, entry.Name()))
			if err != nil || isSound(block, serverHash(name+"-"+index), stoppedCleanly) {
				continue
			}
			if err := keepEvidence(dir, name+"-"+entry.Name(), block); err != nil {
				return fmt.Errorf("%s is damaged, and cannot be copied aside: %w", filepath.Join(blocks, entry.Name()), err)
			}
		}
	}
	return nil
}

// isSound allows for the unfinished write that a crash leaves at a block's end.
func isSound(block []byte, sum hash.Hash, stoppedCleanly bool) bool {
	spoilt := false
	for len(block) > 0 {
		length, valid := readRecord(block, sum)
		if length == 0 {
			return !stoppedCleanly
		}
		if valid && spoilt {
			return false
		}
		spoilt = !valid
		block = block[length:]
	}
	return !spoilt || !stoppedCleanly
}

// readRecord returns the length of the first record, or 0 if it is not whole, and
// whether its checksum holds.
func readRecord(block []byte, sum hash.Hash) (length int, valid bool) {
	if len(block) < recordHead {
		return 0, false
	}
	first := binary.LittleEndian.Uint32(block)
	length = int(first &^ hasHeaders)
	subjectEnd := recordHead + int(binary.LittleEndian.Uint16(block[recordHead-2:]))
	contentStart := subjectEnd
	if first&hasHeaders != 0 {
		contentStart += 4
	}
	contentEnd := length - recordSum
	if length > len(block) || contentStart > contentEnd {
		return 0, false
	}
	sum.Reset()
	for _, part := range [][]byte{block[4 : recordHead-2], block[recordHead:subjectEnd], block[contentStart:contentEnd]} {
		_, _ = sum.Write(part) // A hash takes every write.
	}
	return length, bytes.Equal(sum.Sum(nil), block[contentEnd:length])
}

// serverHash makes the server's checksums, whose key comes from a name.
func serverHash(name string) hash.Hash {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // Only a key of another length fails.
	return sum
}

// keepEvidence never replaces an earlier copy, which may hold more.
func keepEvidence(dir, name string, data []byte) error {
	path := filepath.Join(dir, evidenceDir, name)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := writeSynced(path, data); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// describeEvidence tells the operator of the copies of damaged files. It returns
// "" if there are none.
func describeEvidence(dir string) string {
	path := filepath.Join(dir, evidenceDir)
	if entries, _ := os.ReadDir(path); len(entries) == 0 {
		return ""
	}
	return "messages were lost to damaged files; see " + path + ", and remove it to clear this state"
}
