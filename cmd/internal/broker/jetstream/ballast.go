package jetstream

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	// ballastFile takes up space that the store gives itself back when something
	// else fills the volume.
	ballastFile = "RESERVE"
	// shedInterval paces the parts that are given back unasked. Whatever is filling
	// the volume would take all of it at once, and must first meet an error.
	shedInterval = time.Second
)

// layBallast writes the ballast file if it is missing and there is space to
// spare. Its bytes are random so that a file system cannot compress them away.
func layBallast(dir string, v volume) error {
	path := filepath.Join(dir, ballastFile)
	info, err := os.Stat(path)
	whole := err == nil && info.Size() >= v.ballast()
	if whole || v.free < v.reserve()+v.ballast() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, v.ballast())
	return errors.Join(err, file.Close())
}

// shedBallastLocked frees that many bytes of the ballast, or what is left of it.
func (b *budget) shedBallastLocked(bytes int64) {
	path := filepath.Join(b.dir, ballastFile)
	info, err := os.Stat(path)
	if err != nil || info.Size() == 0 {
		return
	}
	b.shed = time.Now()
	if os.Truncate(path, max(info.Size()-bytes, 0)) != nil {
		// A full copy-on-write file system may only be able to delete it.
		_ = os.Remove(path)
	}
	if v, err := b.measure(b.dir); err == nil {
		b.volume = v
	}
}
