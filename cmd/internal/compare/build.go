package compare

import (
	"cmp"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
)

// build builds each selected contestant, running a shared command once.
func (r *runner) build(ctx context.Context) error {
	outcomes := map[string]*result.Failure{}
	seen := map[*suite.Contestant]bool{}
	for _, scenario := range r.suite.Scenarios {
		for _, entry := range r.Selection.Entries(scenario) {
			c := entry.Contestant
			if seen[c] {
				continue
			}
			seen[c] = true
			key := fmt.Sprintf("%q %q", c.Env, c.Build)
			if _, built := outcomes[key]; !built && c.Build != "" && !r.SkipBuild {
				r.Progress("building " + c.Name)
				outcomes[key] = r.runBuild(ctx, c)
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
			r.broken[c] = outcomes[key]
			if r.broken[c] == nil {
				r.describeBinary(entry)
			}
		}
	}
	return nil
}

func (r *runner) runBuild(ctx context.Context, c *suite.Contestant) *result.Failure {
	build, err := process.Start(process.Spec{Args: process.Shell(c.Build), Dir: r.suite.Dir, Env: c.Env})
	if err != nil {
		return failure(nil, "the build did not start: %v", err)
	}
	defer context.AfterFunc(ctx, build.Stop)()
	defer build.Stop()
	err = build.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitNotRun {
		return &result.Failure{NotRun: true, Reason: cmp.Or(build.Tail.String(), "this machine cannot build it")}
	}
	if err != nil {
		return failure(build, "the build failed: %v", err)
	}
	return nil
}

// describeBinary records the size and versions of the file that the suite
// names, or else of a program that it runs by path. One found on PATH is more
// likely an interpreter than the server.
func (r *runner) describeBinary(entry *suite.Entry) {
	path := entry.Contestant.Binary
	if path == "" {
		command := entry.Start
		if command == nil {
			command = entry.Client
		}
		if filepath.Base(command[0]) == command[0] {
			return
		}
		var err error
		path, err = exec.LookPath(r.suite.Path(command[0]))
		if err != nil {
			return // starting it will say what is wrong
		}
	}
	name := entry.Contestant.Name
	size, digest, err := weigh(path)
	if err != nil {
		r.note("%s has no binary size: %v", name, err)
		return
	}
	record := r.record.Contestant(name)
	if record.BinaryDigest != "" && record.BinaryDigest != digest {
		r.note("%s was rebuilt before the run was resumed, so its rounds come from more than one binary", name)
	}
	record.BinarySize, record.BinaryDigest = size, digest
	if info, err := buildinfo.ReadFile(path); err == nil {
		record.Versions = map[string]string{"go": info.GoVersion}
		for _, module := range append(info.Deps, &info.Main) {
			if strings.Contains(module.Path, ".") {
				record.Versions[module.Path] = module.Version
			}
		}
	}
}

func weigh(path string) (size int64, digest string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, "", err
	}
	defer file.Close()
	hash := sha256.New()
	size, err = io.Copy(hash, file)
	return size, fmt.Sprintf("%.8x", hash.Sum(nil)), err
}
