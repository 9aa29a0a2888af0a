package report

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// CheckWritable finds out before a run whether its report could be saved.
func CheckWritable(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("cannot write %s: it is a directory", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil // opening a pipe would wait for its reader
	}
	draft, _, err := createDraft(path)
	if err != nil {
		return saveError(path, err)
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// Save writes the report to path. An existing file is replaced only once the
// new one is complete and on disk.
func Save(path, format string, r *result.Result) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil {
			err = cmp.Or(Write(device, format, r), device.Close())
		}
		return saveError(path, err)
	}
	draft, final, err := createDraft(path)
	if err != nil {
		return saveError(path, err)
	}
	if info != nil {
		err = draft.Chmod(info.Mode().Perm())
	}
	err = cmp.Or(err, Write(draft, format, r), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), final)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // err says what matters
	}
	return saveError(path, err)
}

// createDraft makes a file beside the one that path leads to.
func createDraft(path string) (draft *os.File, final string, err error) {
	final, err = filepath.EvalSymlinks(path)
	if err != nil {
		final = path
	}
	name := filepath.Join(filepath.Dir(final), ".godwit-"+rand.Text())
	draft, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return draft, final, err
}

// saveError names the user's file and not the draft.
func saveError(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
