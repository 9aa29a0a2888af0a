package client

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

const retryPolicy = `"retryPolicy":{"maxAttempts":4,"initialBackoff":"0.001s","maxBackoff":"0.001s","backoffMultiplier":1,"retryableStatusCodes":["UNAVAILABLE"]}`

func hedgingPolicy(delay string) string {
	return `"hedgingPolicy":{"maxAttempts":4,"hedgingDelay":"` + delay + `","nonFatalStatusCodes":["UNAVAILABLE"]}`
}

func withPolicy(policy string, more ...string) godwit.DialOption {
	return godwit.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{"service":"godwit.echo.v1.Echo"}],` + policy + `}]` + strings.Join(more, "") + `}`)
}

var errClientBusy = status.Error(codes.Unavailable, "busy")

// failing fails the first calls, after saying something.
func failing(calls int64, say func(context.Context) error) fixture.Hook {
	return func(ctx context.Context, n int64) error {
		previous := strings.Join(metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts"), "")
		switch {
		case n > 1 && previous != fmt.Sprint(n-1):
			return status.Errorf(codes.DataLoss, "attempt %d counts %q before it", n, previous)
		case n > calls:
			return nil
		case say != nil:
			_ = say(ctx)
		}
		return errClientBusy
	}
}

func pushback(values ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		return grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": values})
	}
}

// With an hour between hedges, hedging repeats calls just as a retry policy does.
func TestClientPolicies(t *testing.T) {
	header := func(ctx context.Context) error { return grpc.SendHeader(ctx, metadata.Pairs("k", "v")) }
	for name, policy := range map[string]string{"retry": retryPolicy, "hedging": hedgingPolicy("3600s")} {
		for _, c := range []struct {
			name     string
			hook     fixture.Hook
			opt      godwit.DialOption
			code     codes.Code
			attempts int64
		}{
			{"succeeds at last", failing(3, nil), nil, codes.OK, 4},
			{"runs out", failing(9, nil), nil, codes.Unavailable, 4},
			{"capped", failing(9, nil), godwit.WithMaxCallAttempts(2), codes.Unavailable, 2},
			{"disabled", failing(9, nil), godwit.WithDisableRetry(), codes.Unavailable, 1},
			{"other code", func(context.Context, int64) error { return status.Error(codes.Aborted, "") }, nil, codes.Aborted, 1},
			{"committed by a header", failing(9, header), nil, codes.Unavailable, 1},
			{"pushback to stop", failing(9, pushback("-1")), nil, codes.Unavailable, 1},
			{"two pushbacks", failing(9, pushback("1", "2")), nil, codes.Unavailable, 1},
			{"pushback to wait", failing(1, pushback("5")), nil, codes.OK, 2},
			{"throttled", failing(9, nil), withPolicy(policy, `,"retryThrottling":{"maxTokens":4,"tokenRatio":1}`), codes.Unavailable, 2},
		} {
			t.Run(name+"/"+c.name, func(t *testing.T) {
				bothPaths(t, func(t *testing.T, call callKind) {
					backend := fixture.StartBackend(t, c.hook)
					_, echo := fixture.Dial(t, backend.Address, withPolicy(policy), c.opt)
					fixture.WantStatus(t, call(fixture.Context(t), echo), c.code, "")
					fixture.Equal(t, "attempts", backend.Calls.Load(), c.attempts)
				})
			})
		}
		t.Run(name+"/long pushback", func(t *testing.T) {
			bothPaths(t, func(t *testing.T, call callKind) {
				backend := fixture.StartBackend(t, failing(1, pushback("3600000")))
				cc, echo := fixture.Dial(t, backend.Address, withPolicy(policy))
				result := make(chan error)
				go func() { result <- call(context.Background(), echo) }()
				fixture.Until(t, "the first attempt", func() bool { return backend.Calls.Load() > 0 })
				time.Sleep(20 * time.Millisecond) // room for an attempt that must not come
				fixture.OK(t, cc.Close())
				fixture.WantStatus(t, <-result, codes.Canceled, "")
				fixture.Equal(t, "attempts", backend.Calls.Load(), 1)
			})
		})
	}
}

func TestClientRetryBufferCommits(t *testing.T) {
	bothPaths(t, func(t *testing.T, call callKind) {
		// The handler fails only once it has the whole request.
		var attempts atomic.Int64
		backend := fixture.StartBackend(t, nil,
			grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
				attempts.Add(1)
				return nil, errClientBusy
			}),
			grpc.StreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
				attempts.Add(1)
				_ = s.RecvMsg(new(echopb.Message))
				return errClientBusy
			}))
		_, echo := fixture.Dial(t, backend.Address, withPolicy(retryPolicy))
		fixture.WantStatus(t, call(fixture.Context(t), echo, grpc.MaxRetryRPCBufferSize(3)), codes.Unavailable, "busy")
		fixture.Equal(t, "attempts", attempts.Load(), 1)
	})
}

func TestClientHedgeOvertakesASlowAttempt(t *testing.T) {
	bothPaths(t, func(t *testing.T, call callKind) {
		var cancelled atomic.Int64
		backend := fixture.StartBackend(t, func(ctx context.Context, n int64) error {
			if n == 3 {
				return grpc.SetHeader(ctx, metadata.Pairs("winner", "third"))
			}
			<-ctx.Done()
			cancelled.Add(1)
			return ctx.Err()
		})
		_, echo := fixture.Dial(t, backend.Address, withPolicy(hedgingPolicy("0.005s")))
		var header metadata.MD
		fixture.OK(t, call(fixture.Context(t), echo, grpc.Header(&header)))
		fixture.Equal(t, "header", fmt.Sprint(header["winner"]), "[third]")
		fixture.Until(t, "the losers' cancellation", func() bool { return cancelled.Load() >= 2 })
	})
}

func TestClientReplacesEveryFailedHedgeAtOnce(t *testing.T) {
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			// Attempts 1 and 2 fail together, 3 never answers, and 4 does.
			var attempts atomic.Int64
			second := make(chan struct{})
			server := godwit.NewServer(godwit.UnaryInterceptor(
				func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
					switch attempts.Add(1) {
					case 1:
						<-second
					case 2:
						close(second)
					case 3:
						<-ctx.Done()
					default:
						return next(ctx, request)
					}
					return nil, errClientBusy
				}))
			demo.Register(server)
			defer server.Stop()
			_, echo := fixture.Open(t, "echo", godwit.WithInProcess(server), withPolicy(hedgingPolicy("60s")))
			began := time.Now()
			fixture.OK(t, fixture.Echo(t.Context(), echo))
			fixture.Equal(t, "wait", time.Since(began).Round(time.Second), time.Minute)
		})
	}
}

// A attemptLedger counts attempts that have begun and not ended.
type attemptLedger struct{ open, begun atomic.Int64 }

func (*attemptLedger) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*attemptLedger) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*attemptLedger) HandleConn(context.Context, stats.ConnStats)                       {}

func (l *attemptLedger) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.Begin:
		l.open.Add(1)
		l.begun.Add(1)
	case *stats.End:
		l.open.Add(-1)
	}
}

// A laggardServer holds a call's second attempt back until the first has its
// reply, and then keeps the call from ending until the second has.
type laggardServer struct {
	attemptLedger
	began, replied, ended chan struct{}
	sent                  atomic.Int64
}

func (l *laggardServer) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch e := event.(type) {
	case *stats.Begin:
		if l.begun.Add(1) == 2 {
			close(l.began)
			<-l.replied
		}
	case *stats.OutHeader:
		l.sent.Add(1)
	case *stats.InPayload:
		close(l.replied)
		<-l.ended
	case *stats.End:
		if e.Error != nil {
			close(l.ended)
		}
	}
}

// The call has dropped its request by then, and an empty one must not go in its place.
func TestClientHedgeThatHasLostSendsNothing(t *testing.T) {
	laggard := &laggardServer{began: make(chan struct{}), replied: make(chan struct{}), ended: make(chan struct{})}
	_, address := fixture.StartAt(t, "127.0.0.1:0", godwit.Protocols(godwit.Connect), godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			<-laggard.began
			return next(ctx, request)
		}))
	_, echo := fixture.Dial(t, address, godwit.WithProtocol(godwit.Connect), godwit.WithStatsHandler(laggard),
		withPolicy(hedgingPolicy("0s")), godwit.WithMaxCallAttempts(2))
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	fixture.Equal(t, "requests sent", laggard.sent.Load(), 1)
}

// Whatever attempts fail and whenever the user gives up, a stream delivers its
// messages once and in order, and every attempt that began ends.
func TestClientStreamsSurviveRandomFailures(t *testing.T) {
	for _, policy := range []string{retryPolicy, hedgingPolicy("0s"), hedgingPolicy("0.001s")} {
		others := goleak.IgnoreCurrent()
		backend := fixture.StartBackend(t, func(_ context.Context, n int64) error {
			random := rand.New(rand.NewPCG(1, uint64(n)))
			time.Sleep(time.Duration(random.IntN(1500)) * time.Microsecond)
			if random.IntN(2) == 0 {
				return errClientBusy
			}
			return nil
		})
		ledger := new(attemptLedger)
		cc, echo := fixture.Dial(t, backend.Address, withPolicy(policy), godwit.WithStatsHandler(ledger))
		var (
			users     sync.WaitGroup
			completed atomic.Int64
		)
		const userCount, callsEach = 6, 25
		for user := range uint64(userCount) {
			users.Go(func() {
				random := rand.New(rand.NewPCG(2, user))
				for range callsEach {
					switch err := randomStream(fixture.Context(t), echo, random); status.Code(err) {
					case codes.OK:
						completed.Add(1)
					case codes.Unavailable, codes.Canceled:
					default:
						t.Error(err)
					}
				}
			})
		}
		users.Wait()
		fixture.Until(t, "every attempt to end", func() bool { return ledger.open.Load() == 0 })
		if completed.Load() < userCount*callsEach/4 || ledger.begun.Load() <= userCount*callsEach {
			t.Errorf("%d calls completed in %d attempts", completed.Load(), ledger.begun.Load())
		}
		fixture.OK(t, cc.Close())
		backend.Stop()
		goleak.VerifyNone(t, others)
	}
}

func randomStream(ctx context.Context, echo echopb.EchoClient, random *rand.Rand) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	count, payload := uint32(random.IntN(12)), make([]byte, []int{0, 100, 40_000}[random.IntN(3)])
	if random.IntN(5) == 0 {
		defer time.AfterFunc(time.Duration(random.IntN(3000))*time.Microsecond, cancel).Stop()
	}
	stream, err := echo.Bidi(ctx)
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { _, _ = stream.Header() })
	helpers.Go(func() {
		for i := uint32(0); i < count && stream.Send(&echopb.Message{Count: i, Payload: payload}) == nil; i++ {
			_ = stream.Context()
		}
		_ = stream.CloseSend()
	})
	for i := uint32(0); ; i++ {
		reply, err := stream.Recv()
		switch {
		case err == io.EOF && i == count:
			return nil
		case err != nil:
			return err
		case reply.GetCount() != i || len(reply.GetPayload()) != len(payload):
			cancel()
			return fmt.Errorf("reply %d is number %d", i, reply.GetCount())
		}
	}
}
