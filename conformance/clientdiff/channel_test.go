package clientdiff_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/testcert"
)

func dialer(dial func(context.Context, string) (net.Conn, error)) option {
	return option{grpc.WithContextDialer(dial), godwit.WithContextDialer(dial)}
}

var unplugged = dialer(func(context.Context, string) (net.Conn, error) { return nil, errors.New("unplugged") })

type token struct {
	secure bool
	err    error
}

func (c token) RequireTransportSecurity() bool { return c.secure }

func (c token) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, _ := credentials.RequestInfoFromContext(ctx)
	return map[string]string{"Authorization": fmt.Sprint(uri, info.Method, info.AuthInfo.AuthType()), "id-bin": "\xff"}, c.err
}

func TestChannel(t *testing.T) {
	compareAll(t, map[string]func(*play){
		"life cycle": func(p *play) {
			cc := p.dial(p.serve(echo))
			p.note(cc.GetState(), cc.Target(), cc.CanonicalTarget())
			p.unary(p.ctx, cc, hello)
			p.await(cc, connectivity.Ready)
			s := p.stream(p.ctx, cc, true, true)
			p.note(show(cc.Close()), cc.GetState(), show(cc.Close()))
			// grpc-go gives either code, by a race.
			if code := status.Code(s.RecvMsg(new(message))); code != codes.Canceled && (p.client != stock || code != codes.Unavailable) {
				p.Errorf("the open stream ended with %v", code)
			}
			cc.Connect()
			p.unary(p.ctx, cc, hello)
			p.note(cc.GetState())
		},
		"unreachable": func(p *play) {
			cc := p.dial("passthrough:///nowhere", unplugged)
			p.unary(p.ctx, cc, hello)
			_, err := cc.NewStream(p.ctx, new(grpc.StreamDesc), method)
			p.await(cc, connectivity.TransientFailure)
			p.note(show(err))
		},
		"targets": func(p *play) {
			address := p.serve(p.watched(echo))
			for _, target := range []string{
				"passthrough:///name:443", "passthrough:///a/b c", "passthrough:///:80", "unix:relative", "unix:///absolute", "unix-abstract:name",
				"dns:///127.0.0.1", "127.0.0.1:8080", "[::1]:8080",
			} {
				cc := p.dial(target, dialer(func(ctx context.Context, name string) (net.Conn, error) {
					p.log(target, "dial", name)
					return new(net.Dialer).DialContext(ctx, "tcp", address)
				}))
				p.note(cc.Target(), cc.CanonicalTarget())
				p.unary(p.ctx, cc, hello)
			}
		},
		"credentials": func(p *play) {
			id := testcert.New(p)
			address := p.serveWith(credentials.NewTLS(id.Server()), p.watched(echo))
			secure := transportCredentials(credentials.NewTLS(id.Client()))
			cc := p.dial(address, secure, callCredentials(token{secure: true}))
			p.unary(p.ctx, cc, hello)
			p.unary(p.ctx, cc, hello, grpc.PerRPCCredentials(token{}))
			p.unary(p.ctx, cc, hello, grpc.CallAuthority("localhost"))
			p.unary(p.ctx, cc, hello, grpc.CallAuthority("other.test"))
			p.unary(p.ctx, p.dial(address, secure, option{grpc.WithAuthority("localhost:443"), godwit.WithAuthority("localhost:443")}, callCredentials(token{})), hello)
			p.unary(p.ctx, p.dial(address, secure, option{grpc.WithAuthority("other.test"), godwit.WithAuthority("other.test")}), hello)
		},
		"failing credentials": func(p *play) {
			address := p.serve(p.watched(echo))
			for _, err := range []error{errors.New("expired"), status.Error(codes.Unavailable, "later"), status.Error(codes.NotFound, "gone")} {
				p.unary(p.ctx, p.dial(address, callCredentials(token{err: err})), hello)
				p.unary(p.ctx, p.dial(address), hello, grpc.PerRPCCredentials(token{err: err}))
			}
			p.unary(p.ctx, p.dial(address), hello, grpc.PerRPCCredentials(token{secure: true}))
			_, err := p.tryDial(address, callCredentials(token{secure: true}))
			p.note(err != nil)
		},
	})
}

func methodConfig(fields string, more ...string) option {
	return serviceConfig(`{"methodConfig":[{"name":[{"service":"diff.Service"}],` + fields + `}]` + strings.Join(more, "") + `}`)
}

const retryPolicy = `"retryPolicy":{"maxAttempts":9,"initialBackoff":"0.001s","maxBackoff":"0.002s","backoffMultiplier":2,"retryableStatusCodes":["UNAVAILABLE",10]}`

// failing fails the first attempts with a trailer, and then echoes.
func (p *play) failing(attempts int32, trailer ...string) func(grpc.ServerStream) error {
	var made atomic.Int32
	return p.watched(func(s grpc.ServerStream) error {
		n := made.Add(1)
		if n > attempts {
			return echo(s)
		}
		p.log("server", "messages", swallow(s))
		s.SetTrailer(metadata.Pairs(trailer...))
		return status.Errorf(codes.Unavailable, "attempt %d", n)
	})
}

func TestServiceConfig(t *testing.T) {
	compareAll(t, map[string]func(*play){
		"timeouts": func(p *play) {
			for _, timeout := range []string{"3600s", "0s"} {
				cc := p.ready(p.watched(echo), methodConfig(`"timeout":"`+timeout+`"`))
				p.unary(context.Background(), cc, hello)
				p.unary(p.ctx, cc, hello)
			}
		},
		"limits": func(p *play) {
			for _, fields := range []string{`"maxRequestMessageBytes":6`, `"maxResponseMessageBytes":6`, `"maxResponseMessageBytes":7`} {
				cc := p.ready(echo, methodConfig(fields))
				for _, limit := range []int{5, 100} {
					p.note(show(cc.Invoke(p.ctx, method, hello, new(message), grpc.MaxCallRecvMsgSize(limit))))
				}
			}
		},
		"retries": func(p *play) {
			for _, attempts := range []int32{2, 99} {
				p.unary(p.ctx, p.ready(p.failing(attempts, "t", "1"), methodConfig(retryPolicy)), hello)
				s := p.stream(p.ctx, p.ready(p.failing(attempts), methodConfig(retryPolicy)), true, true)
				p.note(s.SendMsg(hello), s.SendMsg(hello), s.CloseSend())
				p.drain(s)
			}
			p.unary(p.ctx, p.ready(p.failing(9), methodConfig(retryPolicy), option{grpc.WithDisableRetry(), godwit.WithDisableRetry()}), hello)
			p.unary(p.ctx, p.ready(p.failing(9), methodConfig(retryPolicy), option{grpc.WithMaxCallAttempts(7), godwit.WithMaxCallAttempts(7)}), hello)
			p.unary(p.ctx, p.ready(p.failing(9), methodConfig(retryPolicy)), hello, grpc.MaxRetryRPCBufferSize(3))
			p.unary(p.ctx, p.dial("passthrough:///nowhere", unplugged, methodConfig(retryPolicy)), hello)
		},
		"pushback": func(p *play) {
			for _, ms := range []string{"1", "0", "-1", "soon"} {
				p.unary(p.ctx, p.ready(p.failing(1, "grpc-retry-pushback-ms", ms), methodConfig(retryPolicy)), hello)
			}
		},
		"throttling": func(p *play) {
			var failures atomic.Int32
			cc := p.ready(p.watched(func(s grpc.ServerStream) error {
				if swallow(s); failures.Add(-1) >= 0 {
					return status.Error(codes.Aborted, "")
				}
				return s.SendMsg(hello)
			}), methodConfig(retryPolicy, `,"retryThrottling":{"maxTokens":6,"tokenRatio":0.5}`))
			for _, n := range []int32{1, 9, 1, 0, 0, 0, 0, 0, 1, 1} {
				failures.Store(n)
				p.unary(p.ctx, cc, hello)
			}
		},
	})
}

func TestServiceConfigsAreJudgedAlike(t *testing.T) {
	compare(t, func(p *play) {
		for _, text := range []string{
			``, `{}`, `null`, `[]`, `{"unknown":1}`, `{"methodConfig":[{}]}`, `{"methodConfig":{}}`,
			`{"loadBalancingPolicy":"round_robin"}`, `{"loadBalancingConfig":[]}`, `{"loadBalancingConfig":[{}]}`,
			`{"loadBalancingConfig":[{"none":{}}]}`, `{"loadBalancingConfig":[{"none":{}},{"pick_first":{"shuffleAddressList":true}}]}`,
			`{"loadBalancingConfig":[{"pick_first":{"shuffleAddressList":1}}]}`, `{"loadBalancingConfig":[{"least_request_experimental":{"choiceCount":1}}]}`,
			`{"methodConfig":[{"name":[{"method":"M"}]}]}`, `{"methodConfig":[{"name":[{},{}]}]}`,
			`{"methodConfig":[{"name":[{}],"timeout":"1m"}]}`, `{"methodConfig":[{"name":[{}],"timeout":1}]}`,
			`{"methodConfig":[{"name":[{}],"timeout":".5s"}]}`, `{"methodConfig":[{"name":[{}],"timeout":"1.s"}]}`, `{"methodConfig":[{"name":[{}],"timeout":"-1s"}]}`,
			`{"methodConfig":[{"name":[{}],"retryPolicy":{}}]}`,
			`{"methodConfig":[{"name":[{}],` + strings.NewReplacer("maxAttempts", "MaxAttempts", "0.001s", ".01s").Replace(retryPolicy) + `}]}`,
			`{"methodConfig":[],"retryThrottling":{"maxTokens":0,"tokenRatio":1}}`,
			`{"methodConfig":[],"retryThrottling":{"maxTokens":1001,"tokenRatio":1}}`,
			`{"methodConfig":[],"retryThrottling":{"maxTokens":1,"tokenRatio":0}}`,
		} {
			_, err := p.tryDial("passthrough:///nowhere", unplugged, serviceConfig(text))
			p.note(text, "accepted:", err == nil)
		}
	})
}

// gRFC A6 allows the names of codes in any case, and grpc-go does not.
func TestOnlyNativeClientsAcceptCodesInLowerCase(t *testing.T) {
	config := methodConfig(strings.Replace(retryPolicy, "UNAV", "unav", 1))
	for _, client := range []form{stock, dropIn, native, grpcConn} {
		p := &play{T: t, pairing: pairing{client, stock}}
		_, err := p.tryDial("passthrough:///nowhere", unplugged, config)
		if refused := err != nil; refused != client.keepsStockHabits() {
			t.Errorf("the %s client gave %v", client, err)
		}
	}
}

// A client that showed its state before it changed its picker would fail a few of these calls.
func TestReadyMeansThatCallsSucceed(t *testing.T) {
	transcript(t, pairing{dropIn, stock}, func(p *play) {
		address := p.serve(echo)
		for range 200 {
			var plugged atomic.Bool
			cc := p.dial(address, dialer(func(ctx context.Context, address string) (net.Conn, error) {
				if !plugged.Load() {
					return nil, errors.New("unplugged")
				}
				return new(net.Dialer).DialContext(ctx, "tcp", address)
			})).(*grpc.ClientConn)
			cc.Connect()
			p.await(cc, connectivity.TransientFailure)
			plugged.Store(true)
			cc.ResetConnectBackoff()
			for cc.GetState() != connectivity.Ready { // Polling sees the change soonest.
				p.must(p.ctx.Err())
				runtime.Gosched()
			}
			p.must(cc.Invoke(p.ctx, method, hello, new(message)))
			p.must(cc.Close())
		}
		p.note("every call succeeded")
	})
}
