package load_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestACallThatTimedOutMissesLatencyThresholds(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	server := loadtest.Start(t, loadtest.Options{Before: func(call context.Context) error {
		if calls.Add(1) == 3 {
			return hang(call)
		}
		return nil
	}})
	stalled := run(t, server.Address, "-n 5 -c 1 -t 2s --threshold max<1900ms")
	loadtest.WantText(t, threshold.Failures(stalled.Thresholds), "with the calls that failed")

	merged, err := result.Merge([]string{"a", "b"}, []*result.Result{run(t, server.Address, "-n 5 -c 1"), stalled})
	if err != nil {
		t.Fatal(err)
	}
	if merged.FailedLatency.Count != 1 {
		t.Errorf("the merged result has %+v", merged.FailedLatency)
	}
	loadtest.WantText(t, threshold.Failures(merged.Thresholds), "max<1900ms (", " in b)")
}

func TestAStepThatErrorsShutOutMissesItsExpectations(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: func(call context.Context) error {
		if method, _ := grpc.Method(call); strings.HasSuffix(method, "Get") {
			return status.Error(codes.Unavailable, "down")
		}
		return nil
	}})
	res := run(t, server.Address, "-n 4 -c 1"+configFlag(t, `scenarios:
- {name: up, steps: [{call: Echo/Unary, expect: 'true'}]}
- {name: down, steps: [{call: Echo/Get}, {call: Echo/Unary, expect: 'true'}]}
- {name: unused, weight: 0, steps: [{call: Echo/Unary, expect: 'true'}]}`))
	if got := threshold.Failures(res.Thresholds); got != "down/Unary.unmet=0 (nothing to measure)" {
		t.Errorf("missed %q", got)
	}
}

func TestRepliesThatTurnBadAreReportedWithoutExpectations(t *testing.T) {
	t.Parallel()
	garbled := new(echopb.Message)
	garbled.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, 2, protowire.BytesType), "\xff"))
	for want, later := range map[string]*echopb.Message{
		"Unary: 30 of the 50 calls that succeeded got an empty reply":          {},
		"Unary: 11 of the 29 replies sampled are not a godwit.echo.v1.Message": garbled,
	} {
		var calls atomic.Int64
		server := loadtest.Start(t, loadtest.Options{Server: []grpc.ServerOption{grpc.UnaryInterceptor(
			func(_ context.Context, request any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
				if calls.Add(1) > 20 {
					return later, nil
				}
				return request, nil
			})}})
		loadtest.WantText(t, fmt.Sprint(run(t, server.Address, `-n 50 -c 1 -d {"text":"a"}`).Warnings), want)
	}
}

func TestStreamsThatEndEarlyAreReported(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	res := run(t, server.Address, `-n 4 -c 1 --stream-call-count 5 -d [{"count":2},{"count":5}] --call `+echo+"ServerStream")
	loadtest.WantText(t, fmt.Sprint(res.Warnings), "ended 2 of 4 streams before the 5 messages")
}

func TestMessagesOfAStreamThatWasCutOffAreCounted(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	c := configure(t, server.Address, `-n 1 -c 1 --threshold errors=0 --stream-interval 1h -d [{},{}] --call `+echo+"Bidi")
	test, err := load.Prepare(ctx, c, load.Env{OnReply: func(int, []byte) { interrupt() }})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	res, err := test.Run(ctx)
	if err != nil || res.CutOff != 1 || res.Messages.Received != 1 || !res.Thresholds[0].Passed {
		t.Errorf("%v; %d cut off, %+v, %+v", err, res.CutOff, res.Messages, res.Thresholds)
	}
}

func TestARunThatIsStoppedInAPauseCountsWithItsTimeSoFar(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	c := configure(t, server.Address, "-n 0 -c 1"+configFlag(t, `scenarios: [{steps: [{call: Echo/Unary, pause: 1h}, {call: Echo/Get}]}]`))
	test, err := load.Prepare(ctx, c, load.Env{OnReply: func(int, []byte) { interrupt() }})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	res, err := test.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	if waited := res.Scenarios[0].CutOffLatency; waited == nil || waited.Max != res.Steps[0].Latency.Max {
		t.Errorf("the run had waited %+v, and its call %+v", waited, res.Steps[0].Latency)
	}
}

func TestExpressionsReadRowsAndTheirOwnVariables(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	const bidi = "call: Echo/Bidi\ndata: [{text: b}, {}, {text: a}]\n"
	for yaml, wantUnmet := range map[string]int64{
		bidi + `expect: '[reply].all(row, row.count == 0)'`:                                                                0,
		bidi + `expect: '[reply.text].all(status, status == "a")'`:                                                         1,
		bidi + `expect: '[reply.text].all(headers, headers == "a")'`:                                                       1,
		bidi + `expect: reply.text != ""`:                                                                                  1,
		bidi + `expect: '[row].all(row, row.n == 2) && row.n > 1.5'` + "\nfeed: " + loadtest.File(t, "f.jsonl", `{"n":2}`): 0,
		bidi + `expect: row["first name"] == "ann"` + "\nfeed: " + loadtest.File(t, "f.csv", "First Name\nann\n"):          0,
	} {
		res, err := tryRun(t.Context(), configure(t, server.Address, "-n 1 -c 1"+configFlag(t, yaml)), nil)
		if err != nil {
			t.Errorf("%s: %v", yaml, err)
		} else if res.Unmet != wantUnmet {
			t.Errorf("%s: %+v", yaml, res.Expectations)
		}
	}
}

func TestAStreamThatIsCutOffDoesNotLowerTheWaitForAMessage(t *testing.T) {
	t.Parallel()
	const slow, hanging = 200 * time.Millisecond, 3
	ctx, interrupt := context.WithCancel(t.Context())
	var calls atomic.Int64
	slowServer := loadtest.Start(t, loadtest.Options{Before: func(context.Context) error {
		time.Sleep(slow)
		return nil
	}})
	silentServer := loadtest.Start(t, loadtest.Options{Before: func(call context.Context) error {
		if calls.Add(1) == hanging {
			interrupt()
		}
		return hang(call)
	}})
	const flags = ` -d {"count":1} --call ` + echo + "ServerStream"
	answered := run(t, slowServer.Address, "-n 1 -c 1"+flags)
	stopped, err := tryRun(ctx, configure(t, silentServer.Address, "-n 3 -c 3"+flags), nil)
	if err != nil {
		t.Fatal(err)
	}
	merged, err := result.Merge([]string{"a", "b"}, []*result.Result{answered, stopped})
	if err != nil {
		t.Fatal(err)
	}
	limits, err := threshold.Parse([]string{"first.p50<200ms", "first.min<200ms"})
	if err != nil {
		t.Fatal(err)
	}
	for _, verdict := range limits.Judge(merged) {
		if verdict.Passed {
			t.Errorf("%+v", verdict)
		}
	}
}
