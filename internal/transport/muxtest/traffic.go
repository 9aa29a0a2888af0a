package muxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/memory"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A fate is how a stream is meant to end.
type fate int

const (
	completes fate = iota
	answeredEarly
	resetByClient
	resetByServer
)

// A plan is one stream's traffic. Both ends derive it from the stream's key.
type plan struct {
	key      uint64
	up, down []int // the sizes of each end's sends
	fields   []stream.Field
	fate     fate
}

func newPlan(key uint64) plan {
	r := rand.New(rand.NewPCG(key, 1))
	sizes := func() []int {
		limit := []int{1, 100, 5000, 20_000, 150_000}[r.IntN(5)]
		out := make([]int, r.IntN(6))
		for i := range out {
			out[i] = r.IntN(limit + 1)
		}
		return out
	}
	p := plan{key: key, up: sizes(), down: sizes()}
	size := []int{1, 1, 1, 1, 1, 200, 200, 70_000}[r.IntN(8)]
	p.fields = []stream.Field{{Name: "key", Value: strconv.FormatUint(key, 10)}, {Name: "filler", Value: strings.Repeat("~", size)}}
	if r.IntN(3) == 0 {
		p.fate = fate(r.IntN(4))
	}
	return p
}

func sum(sizes []int) (total int) {
	for _, n := range sizes {
		total += n
	}
	return total
}

// receive checks a stream's bytes until they end, taking them in random steps
// and leaving random remainders. It returns their number and the final error.
func receive(t *testing.T, s stream.Receiver, key uint64) (int, error) {
	r, want := rand.New(rand.NewPCG(key, 2)), pattern{key: key}
	var held *buffer.Buf
	for {
		need := held.Len() + 1 + r.IntN(1<<r.IntN(19))
		data, err := s.Recv(held, need)
		if err == nil && data.Len() < need {
			t.Errorf("Recv returned %d bytes of %d and no error", data.Len(), need)
		}
		used := data.Len()
		if err == nil {
			used -= r.IntN(min(used, 9))
		}
		if wrong := want.expect(data.Bytes()[:used]); wrong != nil {
			t.Error(wrong)
			err = wrong
		}
		if err != nil {
			data.Free()
			return want.at, err
		}
		data.Discard(used)
		held = data
	}
}

func sendAll(s stream.Stream, key uint64, sizes []int) error {
	data := pattern{key: key}
	for _, n := range sizes {
		if err := s.Send(stream.Batch{Data: data.take(n)}); err != nil {
			return err
		}
	}
	return nil
}

func (p plan) serve(t *testing.T, s stream.Server) {
	if !slices.Equal(s.Request().Fields, p.fields) {
		t.Errorf("stream %d has another's head", p.key)
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() {
		n, err := receive(t, s, p.key)
		if ended := errors.Is(err, io.EOF); ended && n != sum(p.up) || !ended && p.fate == completes {
			t.Errorf("the server got %d bytes of stream %d's %d, and then %v", n, p.key, sum(p.up), err)
		}
	})
	// The client checks what these sends achieve.
	_ = s.Send(stream.Batch{Head: &stream.Head{Status: http.StatusOK, Fields: p.fields}})
	_ = sendAll(s, ^p.key, p.down)
	switch p.fate {
	case resetByServer:
		s.Reset(stream.InternalError)
	case completes:
		reading.Wait()
	case answeredEarly, resetByClient:
	}
	_ = s.Send(stream.Batch{Trailers: p.fields, End: true})
}

func (p plan) call(t *testing.T, c *mux.Client) {
	head := request("/" + strconv.FormatUint(p.key, 10))
	head.Fields = p.fields
	s, err := c.Open(context.Background(), stream.Batch{Head: head})
	if err != nil {
		t.Errorf("Open: %v", err)
		return
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer s.Reset(stream.Cancel)
	sending.Go(func() {
		switch err := sendAll(s, p.key, p.up); {
		case p.fate == resetByClient:
			s.Reset(stream.Cancel)
		case err == nil:
			_ = s.Send(stream.Batch{End: true}) // the server checks that it comes
		}
	})
	response, _, err := s.Response()
	n := 0
	if err == nil {
		n, err = receive(t, s, ^p.key)
	}
	switch {
	case !errors.Is(err, io.EOF):
		if p.fate == completes || p.fate == answeredEarly {
			t.Errorf("stream %d failed after %d bytes: %v", p.key, n, err)
		}
	case n != sum(p.down) || p.fate == resetByServer:
		t.Errorf("stream %d ended well after %d bytes of %d, with fate %d", p.key, n, sum(p.down), p.fate)
	case !slices.Equal(response.Fields, p.fields) || !slices.Equal(s.Trailers(), p.fields):
		t.Errorf("stream %d has another's head or trailers", p.key)
	}
}

// Traffic runs seeded streams of every size and fate between a client and a
// server. No byte may be lost, reordered or given to another stream, and
// afterwards every window, slot and counted byte must be back.
func (f Format) Traffic(t *testing.T, seeds int) {
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { f.traffic(t, seed) })
	}
}

func (f Format) traffic(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	windows := func() mux.Config {
		sizes := []int{0, 0, 1, 100_000}
		return mux.Config{StreamWindow: sizes[r.IntN(4)], ConnWindow: sizes[r.IntN(4)], HeaderTableSize: r.IntN(3) - 1}
	}
	near, far := memory.Pipe()
	if seed%3 != 0 {
		near, far = socketPair(t, r.IntN(2) == 0)
	}
	config := windows()
	config.MaxStreams = 1 + r.IntN(12)
	ledger := quota.NewLedger(quota.Limits{Bytes: 1 << 40})
	var running atomic.Int64
	server := f.serve(far, config, ledger, func(s stream.Server) {
		defer running.Add(-1)
		if n := running.Add(1); n > int64(config.MaxStreams) {
			t.Errorf("%d handlers run under a limit of %d", n, config.MaxStreams)
		}
		key, err := strconv.ParseUint(s.Request().Path[1:], 10, 64)
		if err != nil {
			t.Error(err)
		}
		newPlan(key).serve(t, s)
	})
	clientConfig := windows()
	client := mux.NewClient("test", near, &clientConfig)
	f.Start(&client.Conn)
	if err := client.Greet(t.Context()); err != nil {
		t.Fatal(err)
	}

	var callers sync.WaitGroup
	for caller := range uint64(8) {
		callers.Go(func() {
			for i := range uint64(5) {
				newPlan(seed<<16|caller<<8|i).call(t, client)
			}
		})
	}
	callers.Wait()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		c, s := client.Stats(), server.Stats()
		if c.Streams+s.Streams+c.QueuedBytes+s.QueuedBytes == 0 && c.SendWindow == s.RecvWindow && s.SendWindow == c.RecvWindow &&
			running.Load() == 0 && ledger.Bytes() == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("not at rest: client %+v, server %+v, %d handlers, %d bytes", c, s, running.Load(), ledger.Bytes())
		}
	}
	server.Drain()
	<-server.Done()
	<-client.Done()
}

// socketPair returns a loopback connection. With small, the kernel takes little
// at a time, so that writes are often partial.
func socketPair(t *testing.T, small bool) (near, far net.Conn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }() // it has served its purpose
	address, _ := l.Addr().(*net.TCPAddr)
	dialed, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := l.AcceptTCP()
	if err == nil && small {
		err = errors.Join(dialed.SetWriteBuffer(48<<10), accepted.SetWriteBuffer(48<<10))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dialed, accepted
}
