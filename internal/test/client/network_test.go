package client

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

// startClientDNS answers every question for an IPv4 address with the hosts.
func startClientDNS(t *testing.T, hosts *atomic.Pointer[[]string]) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	fixture.OK(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		packet := make([]byte, 1500)
		for n, from, err := socket.ReadFrom(packet); err == nil; n, from, err = socket.ReadFrom(packet) {
			var m dnsmessage.Message
			if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			m.Response, m.Authoritative, m.Additionals = true, true, nil
			for _, host := range *hosts.Load() {
				if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
					m.Answers = append(m.Answers, dnsmessage.Resource{
						Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
						Body:   &dnsmessage.AResource{A: netip.MustParseAddr(host).As4()},
					})
				}
			}
			if answer, err := m.Pack(); err == nil {
				_, _ = socket.WriteTo(answer, from)
			}
		}
	}()
	return socket.LocalAddr().String()
}

func TestClientResolvesPeriodically(t *testing.T) {
	// DNS gives no ports, so the dialer stands in for two hosts with the same one.
	backends := map[string]string{"127.0.0.1:443": fixture.StartBackend(t, nil).Address, "127.0.0.2:443": fixture.StartBackend(t, nil).Address}
	var hosts atomic.Pointer[[]string]
	hosts.Store(&[]string{"127.0.0.1"})
	_, echo := fixture.Dial(t, "dns://"+startClientDNS(t, &hosts)+"/echo.test.",
		godwit.WithResolveInterval(10*time.Millisecond), godwit.WithDefaultServiceConfig(balancerConfig("round_robin")),
		godwit.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", backends[address])
		}))
	reaches(t, echo, backends["127.0.0.1:443"])
	hosts.Store(&[]string{"127.0.0.1", "127.0.0.2"})
	reaches(t, echo, backends["127.0.0.1:443"], backends["127.0.0.2:443"])
}

// startClientProxy tunnels every CONNECT with the right password to one backend,
// and reports what was asked for.
func startClientProxy(t *testing.T, backend string) (address string, asked *atomic.Value) {
	listener, asked := fixture.Listen(t), new(atomic.Value)
	tunnel := func(conn net.Conn) {
		defer conn.Close()
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil {
			return
		}
		asked.Store(request.Method + " " + request.RequestURI)
		if request.Header.Get("Proxy-Authorization") != "Basic bWU6b3Blbg==" { // me:open
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
			return
		}
		upstream, err := net.Dial("tcp", backend)
		if err != nil {
			return
		}
		// The server's first bytes share a packet with the answer.
		early := make([]byte, 4)
		_, _ = io.ReadFull(upstream, early)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+string(early))
		go func() {
			_, _ = io.Copy(upstream, conn)
			_ = upstream.Close()
		}()
		_, _ = io.Copy(conn, upstream)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go tunnel(conn)
		}
	}()
	return listener.Addr().String(), asked
}

func TestClientUsesTheProxy(t *testing.T) {
	backend := fixture.StartBackend(t, nil).Address
	proxy, asked := startClientProxy(t, backend)
	_, port, _ := net.SplitHostPort(backend)
	var hosts atomic.Pointer[[]string]
	hosts.Store(&[]string{"127.0.0.1"})
	target := "dns://" + startClientDNS(t, &hosts) + "/echo.test.:" + port
	through := func(proxyURL, noProxy string, opts ...godwit.DialOption) error {
		for _, name := range []string{"HTTPS_PROXY", "https_proxy"} {
			t.Setenv(name, proxyURL)
		}
		for _, name := range []string{"NO_PROXY", "no_proxy"} {
			t.Setenv(name, noProxy)
		}
		asked.Store("")
		_, echo := fixture.Dial(t, target, opts...)
		return fixture.Echo(fixture.Context(t), echo)
	}
	good := "http://me:open@" + proxy

	fixture.OK(t, through(good, ""))
	fixture.Equal(t, "the proxy's request", asked.Load().(string), "CONNECT echo.test.:"+port)
	for _, direct := range []func() error{
		func() error { return through(good, "echo.test.") },
		func() error { return through(good, "", godwit.WithNoProxy()) },
		func() error { return through(good, "", godwit.WithLocalDNSResolution()) }, // loopback is never proxied
	} {
		fixture.OK(t, direct())
		fixture.Equal(t, "the proxy's request", asked.Load(), "")
	}

	err := through("http://me:wrong@"+proxy, "")
	fixture.WantStatus(t, err, codes.Unavailable, "407 Proxy Authentication Required")
	if strings.Contains(err.Error(), "wrong") {
		t.Errorf("the error shows the password: %v", err)
	}
}

// records passes on each line that a text handler writes, while there is room.
type records chan string

func (r records) Write(line []byte) (int, error) {
	select {
	case r <- string(line):
	default:
	}
	return len(line), nil
}

func TestClientLogsWhatGoesWrongWithItsConnections(t *testing.T) {
	logged := make(records, 1000)
	await := func(want string) {
		t.Helper()
		for ctx := fixture.Context(t); ; {
			select {
			case line := <-logged:
				if strings.Contains(line, want) && strings.Contains(line, "target=fleet:///echo") {
					return
				}
			case <-ctx.Done():
				t.Fatalf("no record has %q", want)
			}
		}
	}
	backend := fixture.StartBackend(t, nil)
	fleet := fixture.Resolver(backend.Address)
	logger := slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
	_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(fleet), godwit.WithLogger(logger), godwit.WithLean())
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	await(`msg="godwit: the server does not speak lean; trying HTTP/2" address=` + backend.Address)

	fleet.CC().ParseServiceConfig(`{"loadBalancingConfig":[]}`)
	await(`level=WARN msg="godwit: the resolver gave an invalid service config"`)
	fleet.CC().ReportError(errors.New("no such fleet"))
	await(`error="no such fleet"`)
	backend.Stop()
	await(`msg="godwit: a connection ended" address=` + backend.Address)
	dead := fixture.DeadAddress(t)
	fleet.UpdateState(fixture.Addresses(dead))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "")
	await(`msg="godwit: a connection attempt failed" address=` + dead)
}
