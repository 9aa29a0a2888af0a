package compare

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/godwit/godwit/cmd/internal/compare/process"
)

// maxOutput bounds a generator's result. ghz lists a million calls in about half of it.
const maxOutput = 256 << 20

// stdio is this side of a generator's standard streams.
type stdio struct {
	stdin            *os.File
	started, stopped chan struct{}
	drained          chan struct{} // closed when the generator has exited and its output is read
	abandoned        chan struct{} // closed when nobody listens for markers any more
	output           bytes.Buffer  // complete once drained is closed
}

func (w *window) start(g generator, cores []int) (*stdio, error) {
	var readers, writers [3]*os.File
	var err error
	for i := 0; i < len(readers) && err == nil; i++ {
		readers[i], writers[i], err = os.Pipe()
	}
	if err == nil {
		w.generator, err = process.Start(process.Spec{Args: g.args, Dir: w.job.suite.Dir, Env: g.env, Cores: cores,
			Stdin: readers[0], Stdout: writers[1], Stderr: writers[2]})
	}
	closeAll(readers[0], writers[1], writers[2])
	if err != nil {
		closeAll(writers[0], readers[1], readers[2])
		return nil, failure(nil, "the generator did not start: %v", err)
	}
	s := &stdio{stdin: writers[0], started: make(chan struct{}), stopped: make(chan struct{}),
		drained: make(chan struct{}), abandoned: make(chan struct{})}
	var scanners sync.WaitGroup
	scanners.Go(func() { s.scan(readers[1], g, &s.output) })
	scanners.Go(func() { s.scan(readers[2], g, &w.generator.Tail) })
	go func() {
		<-w.generator.Done()
		w.generator.Stop() // a child left behind would hold the pipes open
		scanners.Wait()
		close(s.drained)
	}()
	return s, nil
}

// scan signals the marker lines and copies the rest.
func (s *stdio) scan(pipe *os.File, g generator, to io.Writer) {
	defer pipe.Close()
	lines := bufio.NewReader(io.LimitReader(pipe, maxOutput))
	for {
		line, err := lines.ReadSlice('\n')
		var marker chan struct{}
		switch {
		case bytes.HasPrefix(line, []byte(g.startMarker)):
			marker = s.started
		case bytes.HasPrefix(line, []byte(g.stopMarker)):
			marker = s.stopped
		default:
			_, _ = to.Write(line) // both writers are in memory
		}
		if marker != nil {
			select {
			case marker <- struct{}{}:
			case <-s.abandoned:
			}
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

func (s *stdio) close(generator *process.Process) {
	close(s.abandoned)
	closeAll(s.stdin)
	generator.Stop()
	<-s.drained
}

// closeAll closes pipes, which may be nil or closed already.
func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
