package compression

import (
	"context"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/compress"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/pairs"
)

const limit = 256 << 10

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A link is a connected pair with one compressor.
type link struct {
	echo       echopb.EchoClient
	compressed grpc.CallOption
	seen       *observer
	unaryOnly  bool
}

func eachLink(t *testing.T, test func(*testing.T, link)) {
	for _, p := range pairs.All() {
		for _, compressor := range []string{compress.Gzip, compress.Zstd} {
			t.Run(p.Name+" with "+compressor, func(t *testing.T) {
				t.Parallel()
				seen := newObserver()
				conn := p.Connect(t, pairs.Service{Register: demo.Register, MaxRecv: limit, Stats: seen})
				test(t, link{echopb.NewEchoClient(conn), grpc.UseCompressor(compressor), seen, p.UnaryOnly})
			})
		}
	}
}

// message returns one that compresses well, and whose encoding has this size.
func message(size int) *echopb.Message {
	const overhead = 4 // a tag, and a length of 16 KiB to 2 MiB
	return &echopb.Message{Text: strings.Repeat("bar-tailed godwit ", size/10)[:size-overhead]}
}

// An observer counts the payloads of a server, and those that were compressed.
type observer struct {
	ended chan struct{}

	mu                   sync.Mutex // guards the counts
	payloads, compressed int
}

func newObserver() *observer { return &observer{ended: make(chan struct{}, 16)} }

func (*observer) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*observer) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*observer) HandleConn(context.Context, stats.ConnStats)                       {}

func (o *observer) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		o.count(event.Length, event.CompressedLength)
	case *stats.OutPayload:
		o.count(event.Length, event.CompressedLength)
	case *stats.End:
		o.ended <- struct{}{}
	}
}

func (o *observer) count(plain, packed int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payloads++
	if packed < plain/4 {
		o.compressed++
	}
}

// expect waits for a call to end, and checks its payloads.
func (o *observer) expect(t *testing.T, payloads int) {
	t.Helper()
	<-o.ended
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.payloads != payloads || o.compressed != payloads {
		t.Errorf("the server saw %d payloads, %d of them compressed; want %d", o.payloads, o.compressed, payloads)
	}
	o.payloads, o.compressed = 0, 0
}
