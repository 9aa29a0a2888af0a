package jetstream

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
)

// FormatVersion numbers the way addresses, sources and messages are laid out in
// JetStream. It is in the registry stream's metadata and in the data
// directory's FORMAT file, and any other value is refused.
const FormatVersion = "1"

const (
	formatKey  = "godwit.format"
	formatFile = "FORMAT"
	probeFile  = "PROBE"
)

// claimDirectory locks a data directory, which two servers would corrupt, and
// checks or records its format.
func claimDirectory(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "LOCK"))
	if ok, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s is in use by another proxy", dir)
	}
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	switch found := strings.TrimSpace(string(text)); {
	// A power cut can leave a new file empty. The registry has the version too.
	case errors.Is(err, fs.ErrNotExist), err == nil && found == "":
		err = os.WriteFile(path, []byte(FormatVersion+"\n"), 0o600)
	case err == nil && found != FormatVersion:
		err = fmt.Errorf("%s holds data in format %.16q; this proxy reads format %s", dir, found, FormatVersion)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// holdsStore reports whether a proxy has ever used a directory.
func holdsStore(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, formatFile))
	return err == nil
}

// checkWritable creates and removes an empty file. A lack of space is not its
// concern, because the budget reports that.
func checkWritable(dir string) error {
	path := filepath.Join(dir, probeFile)
	err := os.WriteFile(path, nil, 0o600)
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	if err != nil {
		return err
	}
	// A second proxy that was refused the directory probes it too.
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
