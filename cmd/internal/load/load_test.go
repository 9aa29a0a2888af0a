package load_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const echo = "godwit.echo.v1.Echo/"

var callKinds = []string{"Unary", "ServerStream", "ClientStream", "Bidi"}

// configure parses flags, which are split at spaces, for plaintext calls.
// The method is Unary unless they name one or a config file.
func configure(tb testing.TB, host, flags string) config.Config {
	tb.Helper()
	set := pflag.NewFlagSet("load", pflag.ContinueOnError)
	given := config.AddFlags(set)
	if !strings.Contains(flags, "--call ") && !strings.Contains(flags, "--config ") {
		flags += " --call " + echo + "Unary"
	}
	if err := set.Parse(strings.Fields("--insecure " + flags)); err != nil {
		tb.Fatal(err)
	}
	c, _, err := given.Resolve(host)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

func tryRun(ctx context.Context, c config.Config, stderr io.Writer) (*result.Result, error) {
	test, err := load.Prepare(ctx, c, load.Env{Stderr: stderr})
	if err != nil {
		return nil, err
	}
	defer test.Close()
	return test.Run(ctx)
}

func run(tb testing.TB, host, flags string) *result.Result {
	tb.Helper()
	res, err := tryRun(tb.Context(), configure(tb, host, flags), nil)
	if err != nil {
		tb.Fatal(err)
	}
	return res
}

func TestEveryCallIsAccountedFor(t *testing.T) {
	schedules := map[string]struct {
		flags string
		count int64 // 0 where time decides
	}{
		"total":        {"-n 120 --skipFirst 20", 100},
		"rate":         {"-n 60 -r 1000", 60},
		"async":        {"-n 150 --async --max-in-flight 7", 150},
		"async rate":   {"-n 60 --async -r 1000", 60},
		"load step":    {"-n 60 --load-schedule step --load-start 0 --load-end 900 --load-step 400 --load-step-duration 20ms", 60},
		"load line":    {"-n 60 --load-schedule line --load-start 600 --load-step 100", 60},
		"workers up":   {"-z 150ms --duration-stop wait --concurrency-schedule step --concurrency-end 6 --concurrency-step 4 --concurrency-step-duration 30ms", 0},
		"workers down": {"-z 150ms --duration-stop wait -r 500 --concurrency-schedule step --concurrency-start 6 --concurrency-step -2 --concurrency-step-duration 30ms", 0},
		"workers line": {"-n 50 --concurrency-schedule line --concurrency-start 3", 50},
		"warm-up":      {"-n 40 --warm-up 50ms", 40},
		"total first":  {"-n 40 -x 5m", 40},
		"close":        {"-z 100ms", 0},
		"close rate":   {"-z 100ms -r 100000 --async --max-in-flight 30", 0},
		"ignore":       {"-x 100ms --duration-stop ignore", 0},
	}
	for name, schedule := range schedules {
		for _, kind := range callKinds {
			t.Run(name+"/"+kind, func(t *testing.T) {
				t.Parallel()
				server := loadtest.Start(t, loadtest.Options{CountOnly: true})
				res := run(t, server.Address, `-c 6 --connections 3 -O json -d [{"count":2},{}] --call `+echo+kind+" "+schedule.flags)
				seen, connections := server.Finish()
				if missing := seen - res.Count - res.Skipped; missing < 0 || missing > res.CutOff {
					t.Errorf("the server saw %d calls; reported %d, skipped %d, cut off %d", seen, res.Count, res.Skipped, res.CutOff)
				}
				if stops := strings.HasPrefix(name, "close") || name == "ignore"; !stops && res.CutOff > 0 {
					t.Errorf("%d calls were cut off", res.CutOff)
				}
				if schedule.count > 0 && (res.Count != schedule.count || res.EndReason != result.EndNormal) {
					t.Errorf("count %d, ended %s; want %d, normal", res.Count, res.EndReason, schedule.count)
				}
				var overTime int64
				for _, p := range res.Timeline.Points {
					overTime += p.Count
				}
				if res.StatusCodeDistribution["OK"] != res.Count || overTime != res.Count || int64(len(res.Details)) != res.Count {
					t.Errorf("of %d calls: statuses %v, errors %v, %d in the timeline, %d details",
						res.Count, res.StatusCodeDistribution, res.ErrorDistribution, overTime, len(res.Details))
				}
				if connections != 3 {
					t.Errorf("%d connections, want 3", connections)
				}
			})
		}
	}
}

func TestStallShowsInDueTime(t *testing.T) {
	t.Parallel()
	var frozen sync.Mutex
	var calls atomic.Int64
	server := loadtest.Start(t, loadtest.Options{Before: func(context.Context) error {
		frozen.Lock()
		defer frozen.Unlock()
		if calls.Add(1) == 50 {
			time.Sleep(time.Second)
		}
		return nil
	}})
	res := run(t, server.Address, "-r 200 -n 400 -c 2 --threshold p90<500ms --threshold sent.p90<500ms")
	// 200 calls fell due during the stall, and the first 40 waited over 0.8 s.
	if due := res.DueLatency; due.P90 < 750*time.Millisecond || due.Max < time.Second || due.Count != 400 {
		t.Errorf("from due time: p90 %v, max %v of %d calls", due.P90, due.Max, due.Count)
	}
	// Only the two calls in flight saw it from when they were sent.
	if res.Thresholds[0].Passed || !res.Thresholds[1].Passed {
		t.Errorf("verdicts %+v", res.Thresholds)
	}
	if len(res.Warnings) == 0 {
		t.Error("no warning that calls were sent late")
	}
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestStallAtTheEndIsNotHidden(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: hang})
	res := run(t, server.Address, "-r 100 -z 1s -c 2")
	if res.Count != 0 || res.CutOff != 2 || res.Unsent != 98 || res.EndReason != result.EndTimeout {
		t.Errorf("count %d, cut off %d, unsent %d, ended %s", res.Count, res.CutOff, res.Unsent, res.EndReason)
	}
	if due := res.DueLatency; due.Count != 100 || due.P50 < 480*time.Millisecond || due.P50 > 520*time.Millisecond {
		t.Errorf("from due time: p50 %v of %d calls", due.P50, due.Count)
	}
}

func TestInterruptFollowsDurationStop(t *testing.T) {
	for mode, want := range map[string][2]int64{"close": {0, 3}, "ignore": {0, 3}, "wait": {3, 0}, "nonsense": {0, 3}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			ctx, interrupt := context.WithCancel(t.Context())
			var arrived atomic.Int64
			server := loadtest.Start(t, loadtest.Options{Before: func(call context.Context) error {
				if arrived.Add(1) == 3 {
					interrupt()
				}
				if mode != "wait" {
					return hang(call)
				}
				<-ctx.Done()
				time.Sleep(500 * time.Millisecond)
				return nil
			}})
			res, err := tryRun(ctx, configure(t, server.Address, "-z 1h -c 3 --duration-stop "+mode), nil)
			if err != nil {
				t.Fatal(err)
			}
			if got := [2]int64{res.Count, res.CutOff}; got != want || res.EndReason != result.EndCancel || res.Errors() > 0 {
				t.Errorf("count and cut off %v, want %v; ended %s with %v", got, want, res.EndReason, res.ErrorDistribution)
			}
		})
	}
}

func TestFailuresCountTowardsLatencyOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: hang})
	res := run(t, server.Address, "-n 4 -t 50ms --threshold p99<1h")
	if res.StatusCodeDistribution["DeadlineExceeded"]+res.StatusCodeDistribution["Canceled"] != 4 || res.Average != 0 || res.Thresholds[0].Passed {
		t.Errorf("statuses %v, average %v, verdicts %v", res.StatusCodeDistribution, res.Average, res.Thresholds)
	}
	if res = run(t, server.Address, "-n 4 -t 50ms --count-errors"); res.Average < 40*time.Millisecond {
		t.Errorf("with count-errors the average is %v", res.Average)
	}
}

func TestDistinctErrorsAreBounded(t *testing.T) {
	t.Parallel()
	var n atomic.Int64
	server := loadtest.Start(t, loadtest.Options{CountOnly: true, Before: func(context.Context) error {
		return status.Errorf(codes.NotFound, "request %d", n.Add(1))
	}})
	res := run(t, server.Address, "-n 1200 -O json")
	if len(res.ErrorDistribution) != 1001 || res.ErrorDistribution["rpc error: code = NotFound desc = (other messages)"] != 200 || res.Errors() != 1200 {
		t.Errorf("%d distinct errors of %d", len(res.ErrorDistribution), res.Errors())
	}
	loadtest.WantText(t, res.Details[1199].Error, "desc = request ")
}

// The clock is fake, so the machine's load cannot make a trial miss its threshold.
func TestSearchStopsBelowTheServersCapacity(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// The fake clock would stand still while a call waited for a mutex.
		oneAtATime := make(chan struct{}, 1)
		server, conn := loadtest.StartInMemory(t, loadtest.Options{CountOnly: true, Before: func(context.Context) error {
			oneAtATime <- struct{}{}
			time.Sleep(50 * time.Millisecond)
			<-oneAtATime
			return nil
		}})
		c := configure(t, server.Address, "--find-max-rate -r 8 -z 400ms -c 4 --threshold p99<200ms")
		test, err := load.PrepareOn(t.Context(), c, conn)
		if err != nil {
			t.Fatal(err)
		}
		res, err := test.Run(t.Context())
		test.Close()
		if err != nil {
			t.Fatal(err)
		}
		// The server does 20 calls a second; a backlog needs a rate above that to
		// reach the threshold within one short trial.
		if s := res.Search; s.MaxRate < 20 || s.MaxRate > 32 || res.Options.RPS != s.MaxRate || !res.Thresholds[0].Passed {
			t.Errorf("search %+v; reported the run at %d/s with %v", s, res.Options.RPS, res.Thresholds)
		}
		if seen, _ := server.Finish(); seen != res.Count+res.Skipped {
			t.Errorf("the server saw %d calls; reported %d, skipped %d", seen, res.Count, res.Skipped)
		}
	})
}

func TestStartAtWaitsAndProgressShows(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	at := time.Now().Add(700 * time.Millisecond).Round(0)
	var stderr strings.Builder
	res, err := tryRun(t.Context(), configure(t, server.Address, "-r 50 -z 1100ms --progress always --start-at "+at.Format(time.RFC3339Nano)), &stderr)
	if err != nil {
		t.Fatal(err)
	}
	if res.Start.Before(at) {
		t.Errorf("started at %v, before %v", res.Start, at)
	}
	loadtest.WantText(t, stderr.String(), " calls ", " 0 errors")
	res = run(t, server.Address, "-n 1 --start-at 2020-01-01T00:00:00Z")
	loadtest.WantText(t, fmt.Sprint(res.Warnings), "after start-at")
}

func TestTotalOfZeroRunsUntilInterruptedAndShowsEveryReply(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{CountOnly: true})
	ctx, interrupt := context.WithCancel(t.Context())
	var replies atomic.Int64
	c := configure(t, server.Address, `-n 0 -c 2 --duration-stop wait -d {"text":"a","count":2} --call `+echo+"ServerStream")
	test, err := load.Prepare(ctx, c, load.Env{OnReply: func(_ int, reply []byte) {
		if string(reply) != "\x12\x01a\x18\x02" {
			t.Errorf("the reply is %q", reply)
		}
		if replies.Add(1) == 4*config.DefaultTotal {
			interrupt()
		}
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	res, err := test.Run(ctx)
	if err != nil || res.EndReason != result.EndCancel || replies.Load() != 2*res.Count || res.Timeline.Points[0].Workers != 2 {
		t.Errorf("%v; ended %s with %d replies to %d calls; %+v", err, res.EndReason, replies.Load(), res.Count, res.Timeline.Points[0])
	}
}

func TestFrozenServerMissesLatencyThresholds(t *testing.T) {
	for kind, limits := range map[string]string{
		"Unary":        "--threshold max<1s --threshold sent.p100<1s",
		"Get":          "--threshold max<1s --threshold sent.max<1s -r 1000 --duration-stop ignore",
		"ServerStream": "--threshold max<1s --threshold first.max<1s",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			const healthyCalls = 40
			ctx, interrupt := context.WithCancel(t.Context())
			var calls atomic.Int64
			server := loadtest.Start(t, loadtest.Options{Before: func(call context.Context) error {
				n := calls.Add(1)
				if n == healthyCalls+2 {
					time.AfterFunc(1500*time.Millisecond, interrupt)
				}
				if n > healthyCalls {
					return hang(call)
				}
				return nil
			}})
			res, err := tryRun(ctx, configure(t, server.Address, "-z 1h -c 2 --call "+echo+kind+" "+limits), nil)
			if err != nil {
				t.Fatal(err)
			}
			if res.Thresholds[0].Passed || res.Thresholds[1].Passed || res.CutOffLatency.Count != 2 || len(res.Stalls) == 0 {
				t.Fatalf("verdicts %+v, %d cut off, stalls %v", res.Thresholds, res.CutOff, res.Stalls)
			}
			loadtest.WantText(t, res.Warnings[0], "no reply came for")
		})
	}
}
