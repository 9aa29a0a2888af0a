package muxtest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

// The fuzzers run in a synctest bubble, which fails on any goroutine left
// blocked, and makes timers free.

func (s *script) config() mux.Config {
	b := s.byte()
	config := mux.Config{MaxHeaderListSize: 30_000, MaxStreams: 1 + int(b%4), StreamWindow: int(b >> 2 & 1)}
	if b&0x18 == 0x18 {
		config.Time, config.Timeout, config.MinPingInterval = time.Second, time.Second, time.Second
	}
	if b&0x60 == 0x60 {
		config.MaxIdle, config.MaxAge, config.MaxAgeGrace = time.Second, 2*time.Second, time.Second
	}
	return config
}

// read checks a stream's bytes until it ends.
func (s *script) read(t *testing.T, from stream.Receiver, id uint64, step int) {
	want := pattern{key: id}
	for {
		data, err := from.Recv(nil, step)
		if wrong := want.expect(data.Bytes()); wrong != nil && !s.corrupt.Load() {
			t.Error(wrong)
		}
		data.Free()
		if err != nil {
			return
		}
	}
}

type watcherFunc func()

func (f watcherFunc) Aborted(error) { f() }

// FuzzServer plays scripted clients against a server whose handlers read, write,
// stall and return at random.
func (f Format) FuzzServer(fuzzer *testing.F) {
	addScripts(fuzzer)
	fuzzer.Fuzz(func(t *testing.T, steps []byte) {
		synctest.Test(t, func(t *testing.T) { f.playClient(t, steps) })
	})
}

func (f Format) playClient(t *testing.T, steps []byte) {
	near, far := net.Pipe()
	s := &script{steps: steps, conn: near, client: true}
	config := s.config()
	ledger := quota.NewLedger(quota.Limits{Bytes: 200_000})
	var running atomic.Int64
	server := f.serve(far, config, ledger, func(st stream.Server) {
		defer running.Add(-1)
		if n := running.Add(1); n > int64(config.MaxStreams) {
			t.Errorf("%d handlers run under a limit of %d", n, config.MaxStreams)
		}
		s.handle(t, st)
	})
	s.act = func(choice byte) {
		if choice >= 240 {
			server.Drain()
		}
		if stats := server.Stats(); stats.SendWindow < 0 || stats.Streams > config.MaxStreams {
			t.Errorf("a limit is broken: %+v", stats)
		}
	}
	s.play(f)
	<-server.Done()
	if used := ledger.Bytes(); used != 0 {
		t.Errorf("%d bytes are still counted", used)
	}
	time.Sleep(time.Minute) // for the connection's last timers
}

func (s *script) handle(t *testing.T, st stream.Server) {
	var id, manner uint64
	if _, err := fmt.Sscanf(st.Request().Path, "/%d/%d", &id, &manner); err != nil && !s.corrupt.Load() {
		t.Errorf("nobody asked for %q", st.Request().Path)
	}
	if manner&1 != 0 {
		s.read(t, st, id, 1+edges[manner>>4%12])
	}
	// Any send may fail, since the script may have ended the stream.
	data := pattern{}
	_ = st.Send(stream.Batch{Head: &stream.Head{Status: http.StatusOK}, Data: data.take(edges[manner>>4%11])})
	if manner&2 != 0 {
		_ = sendAll(st, id, []int{70_000, 10, 5000})
	}
	switch manner >> 2 & 3 {
	case 0: // returns without an end
	case 1:
		aborted := make(chan struct{})
		st.Watch(watcherFunc(func() { close(aborted) }))
		select {
		case <-aborted:
		case <-time.After(time.Second):
		}
	default:
		_ = st.Send(stream.Batch{Trailers: []stream.Field{{Name: "a", Value: "b"}}, End: true})
	}
}

// FuzzClient plays scripted servers against a client that opens, cancels and
// abandons streams at random.
func (f Format) FuzzClient(fuzzer *testing.F) {
	addScripts(fuzzer)
	fuzzer.Fuzz(func(t *testing.T, steps []byte) {
		synctest.Test(t, func(t *testing.T) { f.playServer(t, steps) })
	})
}

func (f Format) playServer(t *testing.T, steps []byte) {
	near, far := net.Pipe()
	s := &script{steps: steps, conn: far}
	config := s.config()
	client := mux.NewClient("test", near, &config)
	f.Start(&client.Conn)
	go func() { _ = client.Greet(context.Background()) }() // Open meets any failure too

	var cancels []context.CancelFunc
	s.act = func(choice byte) {
		switch {
		case choice >= 250:
			client.Drain()
		case choice >= 220 && len(cancels) > 0:
			cancels[int(choice)%len(cancels)]()
		default:
			ctx, cancel := context.WithCancel(context.Background())
			cancels = append(cancels, cancel)
			go s.call(ctx, t, client, choice)
			synctest.Wait()
		}
		stats := client.Stats()
		s.newest = uint32(max(2*stats.TotalStreams, 1) - 1)
		if stats.SendWindow < 0 {
			t.Errorf("the window is overdrawn: %+v", stats)
		}
	}
	s.steps = append([]byte{26, 1, 26, 2}, s.steps...) // two streams to begin with
	s.play(f)
	<-client.Done()
	if stats := client.Stats(); stats.Streams != 0 || stats.QueuedBytes != 0 {
		t.Errorf("a closed connection holds something: %+v", stats)
	}
	time.Sleep(time.Minute) // for the connection's last timers
}

func (s *script) call(ctx context.Context, t *testing.T, client *mux.Client, manner byte) {
	data := pattern{}
	st, err := client.Open(ctx, stream.Batch{Head: request("/"), Data: data.take(edges[manner>>2%12]), End: manner&1 != 0})
	if err != nil {
		return
	}
	defer st.Reset(stream.Cancel)
	if manner&2 != 0 {
		go func() { _ = sendAll(st, 0, []int{70_000, 10, 5000}) }() // it must only return
	}
	if head, _, err := st.Response(); err == nil {
		id, _ := strconv.ParseUint(head.Get("id"), 10, 32) // absent only if the script is corrupt
		s.read(t, st, id, 1+edges[manner>>2%12])
	}
}
