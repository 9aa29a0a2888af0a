package compare

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/process"
)

const (
	firstReadyPoll = 2 * time.Millisecond
	lastReadyPoll  = 100 * time.Millisecond
)

// addresses returns the placeholders that say where a round's server listens.
func (j *job) addresses() (map[string]string, error) {
	// Both listeners stay open until both ports are known, so that they differ.
	var free [2]string
	for i := range free {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		free[i] = listener.Addr().String()
	}
	values := map[string]string{"address": free[0], "pprof": free[1], "godwit": j.Executable}
	if fixed := j.entry.Contestant.Address; fixed != "" {
		values["address"] = fixed
	}
	_, values["port"], _ = net.SplitHostPort(values["address"]) // a Unix socket has none
	return values, nil
}

// startServer returns once the server accepts connections. Every round gets a
// new process: two processes of one program differ by more than two rounds of
// one process do, and the statistics have to see that.
func (j *job) startServer(ctx context.Context, values map[string]string, cores []int) (*process.Process, error) {
	address := values["address"]
	if j.entry.Contestant.Address != "" && j.accepts(ctx, address) {
		return nil, failure(nil, "something else is already listening on %s", address)
	}
	server, err := process.Start(process.Spec{
		Args: j.entry.Start.Expand(values), Dir: j.suite.Dir, Env: j.entry.Contestant.Env, Cores: cores,
	})
	if err != nil {
		return nil, failure(nil, "the server did not start: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, j.scenario.Timing.Ready)
	defer cancel()
	for pause := firstReadyPoll; !j.accepts(ctx, address); pause = min(pause*3/2, lastReadyPoll) {
		select {
		case <-time.After(pause):
		case <-server.Done():
			server.Stop()
			return nil, failure(server, "the server exited before it was ready: %v", exitOf(server))
		case <-ctx.Done():
			server.Stop()
			return nil, failure(server, "the server was not listening on %s after %v", address, j.scenario.Timing.Ready)
		}
	}
	return server, nil
}

func (j *job) accepts(ctx context.Context, address string) bool {
	network := "tcp"
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		network, address = "unix", j.suite.Path(strings.TrimPrefix(path, "//"))
	}
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return false
	}
	_ = conn.Close() // nothing was written
	return true
}

func exitOf(p *process.Process) string {
	if err := p.Wait(); err != nil {
		return err.Error()
	}
	return "exit status 0"
}
