package proxies

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

var restarts = flag.Int("restarts", defaultRestarts, "how many rolling restarts to make behind each proxy")

const (
	patience        = 20 * time.Second
	callersPerRoute = 2
)

// A route is a protocol, one of a proxy's sockets, and the calls that they can carry.
type route struct {
	protocol godwit.Protocol
	socket   string
	kinds    []kind
}

var routes = []route{
	{godwit.GRPC, "h2", []kind{unary, serverStream, clientStream, bidi}},
	{godwit.GRPCWeb, "h2", []kind{unary, serverStream, clientStream, bidi}},
	{godwit.Connect, "h2", []kind{unary, serverStream, clientStream, bidi}},
	{godwit.Twirp, "h2", []kind{unary}},
	{godwit.GRPCWeb, "h1", []kind{unary, serverStream, clientStream}},
	{godwit.Connect, "h1", []kind{unary, serverStream, clientStream}},
	{godwit.Twirp, "h1", []kind{unary}},
}

func (r route) String() string { return fmt.Sprintf("%v over %s", r.protocol, r.socket) }

// dial returns a client with no retry policy.
func (r route) dial(t *testing.T, dir string) echopb.EchoClient {
	options := []godwit.DialOption{godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithProtocol(r.protocol)}
	if r.socket == "h1" {
		options = append(options, godwit.WithHTTP1())
	} else {
		// HAProxy 2.6 reads no further on a connection while one of its streams is
		// blocked. An upload and a reply that both wait for window then deadlock, between
		// any client and server and with no restart, so these windows hold every reply.
		options = append(options, godwit.WithInitialWindowSize(4<<20), godwit.WithInitialConnWindowSize(1<<30))
	}
	conn, err := godwit.NewClient("unix://"+filepath.Join(dir, r.socket), options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return echopb.NewEchoClient(conn)
}

// A load makes calls by every route, and fails its test for each that is lost.
type load struct {
	t       *testing.T
	clients []echopb.EchoClient // one for each route

	calls, lost atomic.Int64
	ended       atomic.Bool
	callers     sync.WaitGroup
}

func startLoad(t *testing.T, dir string) *load {
	l := &load{t: t}
	for _, r := range routes {
		client := r.dial(t, dir)
		l.clients = append(l.clients, client)
		for range callersPerRoute {
			l.callers.Go(func() {
				for !l.ended.Load() {
					l.call(r, client, r.kinds[rand.N(len(r.kinds))])
					dawdle()
				}
			})
		}
	}
	return l
}

func (l *load) call(r route, client echopb.EchoClient, k kind) {
	name := fmt.Sprintf("call %d (%s, %v)", l.calls.Add(1), k.name, r)
	ctx, cancel := context.WithTimeout(l.t.Context(), patience)
	defer cancel()
	if err := k.call(metadata.AppendToOutgoingContext(ctx, callField, name, routeField, r.String()), client); err != nil {
		l.lost.Add(1)
		l.t.Errorf("%s was lost at %s: %.200v", name, time.Now().Format("15:04:05.000"), err)
	}
}

// startLateUploads begins streams that will still be open well into a stop that
// begins soon. Their replies are then the last on their connections.
func (l *load) startLateUploads() {
	for i, r := range routes {
		if r.protocol == godwit.Twirp {
			continue // It has no streams.
		}
		for range 2 {
			l.callers.Go(func() { l.call(r, l.clients[i], lateUpload) })
		}
	}
}

func (l *load) end() {
	l.ended.Store(true)
	l.callers.Wait()
}

func TestRollingRestartsLoseNoCall(t *testing.T) {
	for _, p := range proxies {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			started := new(sync.Map)
			backends := [2]*backend{startBackend(t, started), startBackend(t, started)}
			l := startLoad(t, p.start(t, backends))
			defer l.end()
			awaitTraffic := func() {
				eventually(t, "both backends to serve every route", func() bool { return backends[0].busy() && backends[1].busy() })
			}
			awaitTraffic()
			for i := range *restarts {
				l.startLateUploads()
				time.Sleep(lateUploadPause / 3)
				backends[i%2].restart(t)
				awaitTraffic()
			}
			l.end()
			t.Logf("%d restarts lost %d of %d calls", *restarts, l.lost.Load(), l.calls.Load())
		})
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}
