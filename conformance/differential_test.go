package conformance_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// A scenario is one conversation, played once against each stack.
type scenario struct {
	name    string
	options options
	// The handlers. Those left nil echo.
	unary  func(ctx context.Context, p *play, request *echopb.Message) (*echopb.Message, error)
	stream func(p *play, stream grpc.ServerStream) error
	client func(ctx context.Context, p *play)
	// unstable matches lines on which two runs of grpc-go itself disagree.
	unstable string
	// differs holds pairs of grpc-go's text and Godwit's. Each is a difference
	// that docs/migration.md lists.
	differs []string
	// differsNatively holds the pairs that apply only to godwit.NewServer.
	differsNatively []string
}

// options are those that both stacks have under one name.
type options struct {
	maxRecv, maxSend int
	unknown          bool
	codec            encoding.Codec
	codecV2          encoding.CodecV2
}

// A stack is a server and the client that faces it.
type stack struct {
	newServer         func(*play) server
	dial              dialer
	setSendCompressor func(context.Context, string) error
	native            bool // The server is godwit.NewServer's.
}

var (
	stockStack  = stack{newStockServer, dialStock, grpc.SetSendCompressor, false}
	h2Stack     = stack{newGodwitServer(), dialStock, godwit.SetSendCompressor, true}
	leanStack   = stack{newGodwitServer(godwit.Protocols(godwit.Lean)), dialLean, godwit.SetSendCompressor, true}
	serveStack  = stack{newServedServer, dialStock, grpc.SetSendCompressor, false}
	dropInStack = stack{newServedServer, dialDropIn, grpc.SetSendCompressor, false}
)

func TestDifferential(t *testing.T)       { compareWithStock(t, h2Stack) }
func TestDifferentialLean(t *testing.T)   { compareWithStock(t, leanStack) }
func TestDifferentialServe(t *testing.T)  { compareWithStock(t, serveStack) }
func TestDifferentialDropIn(t *testing.T) { compareWithStock(t, dropInStack) }

func compareWithStock(t *testing.T, candidate stack) {
	for _, s := range slices.Concat(callScenarios, metadataScenarios, failureScenarios, optionScenarios) {
		t.Run(s.name, func(t *testing.T) {
			want, got := perform(t, s, stockStack), perform(t, s, candidate)
			differs := s.differs
			if candidate.native {
				differs = slices.Concat(differs, s.differsNatively)
			}
			for pair := range slices.Chunk(differs, 2) {
				if !strings.Contains(want, pair[0]) {
					t.Fatalf("grpc-go no longer says %q:\n%s", pair[0], want)
				}
				want = strings.ReplaceAll(want, pair[0], pair[1])
			}
			if diff := gocmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
				t.Errorf("- grpc-go, + Godwit:\n%s", diff)
			}
		})
	}
}

func newStockServer(p *play) server  { return grpc.NewServer(stockOptions(p)...) }
func newServedServer(p *play) server { return newDropInServer(p.t, stockOptions(p)...) }

// The chained interceptors come first on purpose: the single one must still run outermost.

func stockOptions(p *play) []grpc.ServerOption {
	o := p.scenario.options
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(p.interceptUnary("second"), p.interceptUnary("third")),
		grpc.ChainStreamInterceptor(p.interceptStream("second"), p.interceptStream("third")),
		grpc.UnaryInterceptor(p.interceptUnary("first")),
		grpc.StreamInterceptor(p.interceptStream("first")),
		grpc.StatsHandler(statsRecorder{p}),
		grpc.MaxRecvMsgSize(cmp.Or(o.maxRecv, 4<<20)),
		grpc.MaxSendMsgSize(cmp.Or(o.maxSend, 4<<20)),
	}
	if o.unknown {
		options = append(options, grpc.UnknownServiceHandler(p.handleStream))
	}
	if o.codec != nil {
		options = append(options, grpc.ForceServerCodec(o.codec))
	}
	if o.codecV2 != nil {
		options = append(options, grpc.ForceServerCodecV2(o.codecV2))
	}
	return options
}

func newGodwitServer(extra ...godwit.ServerOption) func(*play) server {
	return func(p *play) server {
		o := p.scenario.options
		options := append([]godwit.ServerOption{
			godwit.ChainUnaryInterceptor(p.interceptUnary("second"), p.interceptUnary("third")),
			godwit.ChainStreamInterceptor(p.interceptStream("second"), p.interceptStream("third")),
			godwit.UnaryInterceptor(p.interceptUnary("first")),
			godwit.StreamInterceptor(p.interceptStream("first")),
			godwit.StatsHandler(statsRecorder{p}),
			godwit.MaxRecvMsgSize(cmp.Or(o.maxRecv, 4<<20)),
			godwit.MaxSendMsgSize(cmp.Or(o.maxSend, 4<<20)),
		}, extra...)
		if o.unknown {
			options = append(options, godwit.UnknownServiceHandler(p.handleStream))
		}
		if o.codec != nil {
			options = append(options, godwit.ForceServerCodec(o.codec))
		}
		if o.codecV2 != nil {
			options = append(options, godwit.ForceServerCodecV2(o.codecV2))
		}
		return godwit.NewServer(options...)
	}
}
