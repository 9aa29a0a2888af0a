package wire

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/h2test"
)

// inFakeTime runs a test on a clock that moves only when everything waits,
// so that it can check long defaults, and exactly. The peer has sent nothing.
func inFakeTime(t *testing.T, test func(*testing.T, *h2test.Peer), options ...godwit.ServerOption) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		_, peer := inMemory(t, options...)
		test(t, peer)
	})
}

func inMemory(t *testing.T, options ...godwit.ServerOption) (*godwit.Server, *h2test.Peer) {
	t.Helper()
	listener := bufconn.Listen(1 << 20)
	server := godwit.NewServer(options...)
	demo.Register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := listener.Dial()
	if err != nil {
		t.Fatal(err)
	}
	return server, h2test.New(t, conn)
}

func wantElapsed(t *testing.T, since time.Time, low, high time.Duration) {
	t.Helper()
	if elapsed := time.Since(since); elapsed < low || elapsed > high {
		t.Errorf("it took %v, want %v to %v", elapsed, low, high)
	}
}

// exchange sends a message on an open Bidi stream and wants it back.
func exchange(peer *h2test.Peer, stream uint32) {
	peer.Data(stream, false, h2test.Envelope(0, encodedHello))
	peer.ExpectData(stream, h2test.Envelope(0, encodedHello))
}

// openBidi opens a Bidi stream and waits until its handler runs.
func openBidi(peer *h2test.Peer, stream uint32) {
	peer.Open(stream, bidiMethod)
	peer.Data(stream, false, h2test.Envelope(0, encodedHello))
	peer.ExpectHeaders(stream)
	peer.ExpectData(stream, h2test.Envelope(0, encodedHello))
}

func TestHandshakeTimeout(t *testing.T) {
	for name, c := range map[string]struct {
		sent    string
		options []godwit.ServerOption
		want    time.Duration
	}{
		"silence":        {"", nil, 20 * time.Second},
		"half a preface": {http2.ClientPreface[:10], nil, 20 * time.Second},
		"no SETTINGS":    {http2.ClientPreface, nil, 20 * time.Second},
		"shared port":    {"", []godwit.ServerOption{godwit.Protocols(godwit.Connect)}, 20 * time.Second},
		"option":         {"", []godwit.ServerOption{godwit.ConnectionTimeout(3 * time.Second)}, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
				start := time.Now()
				peer.Write([]byte(c.sent))
				peer.Must(peer.Conn.SetReadDeadline(start.Add(time.Hour)))
				if _, err := io.Copy(io.Discard, peer.Conn); err != nil {
					t.Fatal(err)
				}
				wantElapsed(t, start, c.want, c.want+2*time.Second)
			}, c.options...)
		})
	}
}

func TestQuietConnectionStaysOpen(t *testing.T) {
	inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
		peer.Handshake()
		time.Sleep(time.Hour)
		wantHealthy(t, peer, 1)
	})
}

func expectTooManyPings(t *testing.T, peer *h2test.Peer) {
	t.Helper()
	// Clients double their keepalive interval on exactly this text.
	if f := peer.ExpectGoAway(http2.ErrCodeEnhanceYourCalm); string(f.Data) != "too_many_pings" {
		t.Errorf("got %v, want too_many_pings", f)
	}
	peer.ExpectClose()
}

func TestPingPolicy(t *testing.T) {
	permissive := []godwit.ServerOption{
		godwit.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 10 * time.Second, PermitWithoutStream: true}),
	}
	for name, c := range map[string]struct {
		options  []godwit.ServerOption
		call     bool
		interval time.Duration
		allowed  bool
	}{
		"in a call, 5 minutes apart": {nil, true, 5 * time.Minute, true},
		"in a call, 4 minutes apart": {nil, true, 4 * time.Minute, false},
		"no call, 6 minutes apart":   {nil, false, 6 * time.Minute, false},
		"as the option permits":      {permissive, false, 10 * time.Second, true},
		"faster than it permits":     {permissive, false, 9 * time.Second, false},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
				peer.Handshake()
				if c.call {
					openBidi(peer, 1)
				}
				for range 3 { // one free, and at most two strikes
					peer.Ping()
					peer.ExpectSilence()
					time.Sleep(c.interval)
				}
				if !c.allowed {
					peer.Must(peer.Framer.WritePing(false, [8]byte{}))
					expectTooManyPings(t, peer)
					return
				}
				for range 5 {
					peer.Ping()
					time.Sleep(c.interval)
				}
				wantHealthy(t, peer, 3)
			}, c.options...)
		})
	}
}

func TestPingsWhileDataFlowsAreNoStrike(t *testing.T) {
	t.Run("download", func(t *testing.T) {
		peer := h2test.Dial(t, startServer(t, nil).addr)
		openBidi(peer, 1)
		for range 100 {
			exchange(peer, 1)
			peer.Ping()
		}
		wantHealthy(t, peer, 3)
	})
	t.Run("upload", func(t *testing.T) {
		peer := h2test.Dial(t, startServer(t, discard).addr)
		peer.Open(1, customMethod)
		for range 100 {
			peer.Data(1, false, h2test.Envelope(0, encodedHello))
			peer.Ping()
		}
		peer.Data(1, true, nil)
		peer.ExpectStatus(1, codes.OK)
	})
}

func TestKeepaliveDropsASilentPeer(t *testing.T) {
	inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
		peer.Handshake()
		peer.HoldPings = true
		for range 3 {
			start := time.Now()
			payload := peer.ExpectPing()
			wantElapsed(t, start, 10*time.Second, 11*time.Second)
			peer.Must(peer.Framer.WritePing(true, payload))
		}
		peer.ExpectPing()
		start := time.Now()
		peer.ExpectClose()
		wantElapsed(t, start, 3*time.Second, 5*time.Second)
	}, godwit.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}))
}

func TestMaxConnectionIdle(t *testing.T) {
	inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
		peer.Handshake()
		openBidi(peer, 1)
		time.Sleep(time.Minute + 3*time.Second) // a quiet call is not idleness
		peer.ExpectSilence()
		peer.Data(1, true, nil)
		peer.ExpectStatus(1, codes.OK)
		start := time.Now()
		peer.ExpectGoAway(http2.ErrCodeNo)
		wantElapsed(t, start, 10*time.Second, 11*time.Second)
		peer.ExpectClose()
	}, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 10 * time.Second}))
}

func TestMaxConnectionAge(t *testing.T) {
	inFakeTime(t, func(t *testing.T, peer *h2test.Peer) {
		start := time.Now()
		peer.Handshake()
		openBidi(peer, 1)
		peer.ExpectGoAway(http2.ErrCodeNo)
		wantElapsed(t, start, 9*time.Second, 11*time.Second) // with 10% of jitter
		start = time.Now()
		if f := peer.ExpectGoAway(http2.ErrCodeNo); f.Last != 1 {
			t.Errorf("got %v, want stream 1 as the last", f)
		}
		time.Sleep(7 * time.Second)
		exchange(peer, 1)
		peer.ExpectClose()
		wantElapsed(t, start, 8*time.Second, 10*time.Second)
	}, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 10 * time.Second, MaxConnectionAgeGrace: 8 * time.Second}))
}
