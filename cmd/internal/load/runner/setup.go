package runner

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/expect"
	"github.com/godwit/godwit/cmd/internal/load/feed"
)

// setUpAtOnce bounds the workers that log in at the same time before a run.
const setUpAtOnce = 256

// session is what a worker keeps from run to run, and when a ramp retires it
// and starts it again.
type session struct {
	index int
	id    string
	conn  grpc.ClientConnInterface
	row   feed.Row

	mu    sync.Mutex // is held during the setup, after which vars does not change
	ready bool
	vars  expect.Vars
}

// session returns the session of the worker with the given index. Indexes are first
// asked for in order, by one goroutine at a time.
func (rn *Runner) session(index int, c *config.Config) (*session, error) {
	if index < len(rn.sessions) {
		return rn.sessions[index], nil
	}
	connection := index % len(rn.Conns)
	s := &session{index: index, id: fmt.Sprintf("g%dc%d", index, connection), conn: rn.Conns[connection]}
	if c.Name != "" {
		s.id = c.Name + ":" + s.id
	}
	if rn.Plan.Feed != nil {
		var err error
		s.row, err = rn.Plan.Feed.At(int64(index))
		if err != nil {
			return nil, err
		}
	}
	rn.sessions = append(rn.sessions, s)
	return s, nil
}

// SetUp takes the setup steps of the workers with which a run of c starts. A
// worker that a ramp adds takes them when it joins.
func (rn *Runner) SetUp(ctx context.Context, c *config.Config) error {
	if len(rn.Plan.Setup) == 0 {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(setUpAtOnce)
	r := &run{Runner: rn, config: c, start: time.Now(), calls: ctx}
	for index := 0; index < int(max(c.WorkerCount().Start, 1)) && ctx.Err() == nil; index++ {
		s, err := rn.session(index, c)
		group.Go(func() error {
			if err != nil {
				return err
			}
			return r.setUp(s)
		})
	}
	return group.Wait()
}

// SetupCalls counts the calls of every setup so far.
func (rn *Runner) SetupCalls() int64 { return rn.setupCalls.Load() }

func (r *run) setUp(s *session) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready || len(r.Plan.Setup) == 0 {
		return nil
	}
	c := newCaller(r)
	defer c.close()
	now := turn{session: s, number: int64(s.index), nth: int64(s.index)}
	for _, step := range r.Plan.Setup {
		if step.Method != nil {
			o := outcome{skip: true}
			if err := c.call(step, &now, &o); err != nil {
				return err
			}
			r.setupCalls.Add(1)
			if err := o.problem(step); err != nil {
				return step.Fault(fmt.Errorf("worker %d could not be set up: %w", s.index, err))
			}
		}
		pause(step.Pause, r.calls.Done())
	}
	s.vars, s.ready = c.vars, true
	return nil
}
