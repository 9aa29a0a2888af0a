package channel

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/stream"
)

// A fakeConn is a connection that carries no streams.
type fakeConn struct {
	stream.ClientConn
	gone chan struct{}
	once sync.Once
	err  error
}

func (c *fakeConn) Retired() <-chan struct{} { return c.gone }
func (c *fakeConn) Done() <-chan struct{}    { return c.gone }
func (c *fakeConn) Stats() stream.ConnStats  { return stream.ConnStats{} }
func (c *fakeConn) Drain()                   { c.Close(stream.ErrDrained) }

func (c *fakeConn) Err() error {
	if !closed(c.gone) {
		return nil
	}
	return c.err
}

func (c *fakeConn) Close(cause error) {
	c.once.Do(func() {
		c.err = cause
		close(c.gone)
	})
}

// connect returns a channel, in fake time, whose connections come from speak.
func connect(t *testing.T, speak func(Site) (stream.ClientConn, error)) *Channel {
	cfg := DefaultConfig()
	cfg.Credentials, cfg.NoProxy = insecure.NewCredentials(), true
	cfg.ServiceConfig = new(`{"loadBalancingPolicy":"round_robin"}`) // reconnects unasked
	cfg.Keepalive.Time = 10 * time.Second
	cfg.Speak = func(_ context.Context, site Site) (stream.ClientConn, error) { return speak(site) }
	ch, err := New("passthrough:///backend", &cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ch.Close() })
	ch.Connect()
	return ch
}

func TestBackoffGrowsToItsCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := make(chan time.Time, 100)
		connect(t, func(Site) (stream.ClientConn, error) {
			attempts <- time.Now()
			return nil, errors.New("down")
		})
		last, want := <-attempts, 1.0
		for range 14 {
			next := <-attempts
			if got := next.Sub(last).Seconds(); got < 0.8*want || got > 1.2*want {
				t.Fatalf("waited %.2f s, want about %.2f", got, want)
			}
			last, want = next, min(1.6*want, 120)
		}
	})
}

func TestKeepaliveSlowsWhenTheServerObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conns, times := make(chan *fakeConn, 9), make(chan time.Duration, 9)
		connect(t, func(site Site) (stream.ClientConn, error) {
			conn := &fakeConn{gone: make(chan struct{})}
			conns <- conn
			times <- site.Keepalive.Time
			return conn, nil
		})
		for _, debug := range []string{"too_many_pings", "other", "too_many_pings"} {
			(<-conns).Close(&stream.GoAwayError{Code: stream.EnhanceYourCalm, Debug: debug})
		}
		for _, want := range []int{10, 20, 20, 40} {
			if got := <-times; got != time.Duration(want)*time.Second {
				t.Fatalf("the keepalive time is %v, want %d s", got, want)
			}
		}
	})
}

func TestIdleTimeoutClosesConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := &fakeConn{gone: make(chan struct{})}
		ch := connect(t, func(Site) (stream.ClientConn, error) { return conn, nil })
		time.Sleep(20 * time.Minute)
		ch.Begin()
		ch.End()
		lastCall := time.Now()
		<-conn.gone
		synctest.Wait() // The connection may close just before the state changes.
		if quiet := time.Since(lastCall); quiet < 30*time.Minute || quiet > 34*time.Minute || ch.State() != connectivity.Idle {
			t.Fatalf("%v after the last call the state is %v", quiet, ch.State())
		}
	})
}

func TestHandshakeSeesTheAddressAttributes(t *testing.T) {
	ctx := withHandshakeInfo(t.Context(), resolver.Address{Attributes: attributes.New("zone", "a")})
	if got := credentials.ClientHandshakeInfoFromContext(ctx).Attributes.Value("zone"); got != "a" {
		t.Fatalf("the attribute is %v", got)
	}
}

func TestUserChoosesTheDefaultScheme(t *testing.T) {
	defer resolver.SetDefaultScheme("dns") // as good as never having set it
	expect := func(want string) {
		t.Helper()
		if parsed, _, err := parseTarget("backend:80", new(Config)); err != nil || parsed.String() != want {
			t.Errorf("got %v, %v; want %s", parsed, err, want)
		}
	}
	expect("dns:///backend:80")
	for _, scheme := range []string{"passthrough", "unix-abstract"} {
		resolver.SetDefaultScheme(scheme)
		expect(scheme + ":///backend:80")
	}
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"host:80", ":80", "::1", "[::1]:80", "dns://8.8.8.8/host", "unix:///run/s", "unix-abstract:s", "a b%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, target string) {
		cfg := DefaultConfig()
		parsed, builder, err := parseTarget(target, &cfg)
		if err != nil {
			return
		}
		authority, err := chooseAuthority(parsed, builder, &cfg)
		if err != nil || authority == "" || strings.ContainsFunc(authority, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }) {
			t.Fatalf("the authority is %q, %v", authority, err)
		}
		if address, err := hostPort(parsed.Endpoint()); err == nil {
			if _, _, err := net.SplitHostPort(address); err != nil {
				t.Fatal(err)
			}
		}
	})
}
