package mux_test

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/test/longpath"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A mute connection loses what is written to it once it has greeted its peer.
type mute struct {
	net.Conn
	greeting sync.Once
}

func (m *mute) Write(p []byte) (n int, err error) {
	n = len(p)
	m.greeting.Do(func() { n, err = m.Conn.Write(p) })
	return n, err
}

// A slow connection is read at about 400 kB a second.
type slow struct{ net.Conn }

func (s slow) Read(p []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return s.Conn.Read(p[:min(len(p), 8<<10)])
}

// roomy is a window that needs no credit for an upload.
var roomy = mux.Config{StreamWindow: 8 << 20, ConnWindow: 64 << 20}

func TestSlowUploadIsAcknowledgedAsItArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first path stands for a proxy that takes the upload at once, so the client
		// can learn of its progress only from the server.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		near, proxy := longpath.Path{}.Pipe()
		onward, far := longpath.Path{Rate: 200_000}.Pipe()
		longpath.Path{}.Join(proxy, onward)
		serve(t, far, roomy, swallow)
		client := dial(t, near, mux.Config{Time: time.Second, Timeout: time.Second})
		if took := upload(t, client, 4e6); took < 19*time.Second {
			t.Errorf("the upload ended after %v", took)
		}
	})
}

// keepsUploading wants an upload to a server that says nothing to arrive whole, and the
// server to be given up after that.
func keepsUploading(t *testing.T, near, far net.Conn, size int, timeout time.Duration) {
	received := make(chan error, 1)
	serve(t, &mute{Conn: slow{far}}, roomy, func(s stream.Server) {
		_, err := s.Recv(nil, 2*size)
		received <- err
	})
	client := dial(t, near, mux.Config{Time: timeout / 4, Timeout: timeout})
	_, _, err := open(t, client, bytesOf(size)).Response()
	if _, lost := errors.AsType[*stream.ConnError](err); !lost {
		t.Errorf("the call to a mute server ended with %v", err)
	}
	// What the kernel holds would still arrive after the client had given up.
	if len(received) == 0 {
		t.Error("the client gave up while its upload was moving")
	}
	if err := <-received; !errors.Is(err, io.EOF) {
		t.Errorf("the upload ended with %v", err)
	}
}

func TestKeepaliveWaitsWhileAWriteMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		keepsUploading(t, near, far, 4e6, time.Second)
	})
}

func TestKeepaliveWaitsWhileTheKernelDeliversWhatIsAheadOfThePing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says how far it has got")
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.AcceptTCP()
	if err == nil {
		err = far.SetReadBuffer(64 << 10)
	}
	if err != nil {
		t.Fatal(err)
	}
	keepsUploading(t, near, far, 1_500_000, 2*time.Second)
}

// A valve is a connection whose reads wait while it is shut.
type valve struct {
	net.Conn
	opened chan struct{}
	passed int
}

func (v *valve) Read(p []byte) (int, error) {
	if v.passed > 0 { // The greeting passes.
		<-v.opened
	}
	v.passed++
	return v.Conn.Read(p)
}

func TestOurOwnFramesAreNotThePeersFlood(t *testing.T) {
	const streams = 12_000
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		stalled := &valve{Conn: near, opened: make(chan struct{})}
		server := serve(t, far, mux.Config{MaxStreams: streams + 2}, func(s stream.Server) {
			if s.Complete() {
				_ = s.Send(stream.Batch{Head: ok, Data: bytesOf(4 << 20), End: true}) // It fills the socket.
				return
			}
			time.AfterFunc(time.Second, func() { s.Reset(stream.Cancel) })
			_, _ = s.Recv(nil, 1<<20) // It sends credit, and is then reset.
		})
		client := dial(t, stalled, roomy)
		bulk := open(t, client, nil)
		defer bulk.Reset(stream.Cancel)
		for range streams {
			if _, err := client.Open(t.Context(), stream.Batch{Head: request}); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(2 * time.Second)
		late := open(t, client, nil)
		defer late.Reset(stream.Cancel)
		synctest.Wait()
		close(stalled.opened)
		if _, _, err := late.Response(); err != nil || server.Stats().ResetsSent != streams {
			t.Errorf("a later call got %v from %+v", err, server.Stats())
		}
	})
}

func TestCallsThatWaitForASlotLeaveInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 1000
		near, far := net.Pipe()
		serve(t, far, mux.Config{MaxStreams: 1}, swallow)
		client := dial(t, near, mux.Config{})
		first, err := client.Open(t.Context(), stream.Batch{Head: request})
		if err != nil {
			t.Fatal(err)
		}
		cancels, opened := make([]context.CancelFunc, calls), make(chan int, calls)
		for i := range cancels {
			var ctx context.Context
			ctx, cancels[i] = context.WithCancel(t.Context())
			go func() {
				if s, err := client.Open(ctx, stream.Batch{Head: request}); err == nil {
					opened <- i
					s.Reset(stream.Cancel)
				}
			}()
			synctest.Wait()
		}
		for i := calls - 1; i >= 0; i-- {
			if i%10 != 5 {
				cancels[i]()
			}
		}
		synctest.Wait()
		first.Reset(stream.Cancel)
		for want := 5; want < calls; want += 10 {
			if got := <-opened; got != want {
				t.Fatalf("call %d got the slot, want %d", got, want)
			}
		}
	})
}
