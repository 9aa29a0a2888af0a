package clientdiff_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestMain(m *testing.M) {
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	goleak.VerifyTestMain(m)
}

// patience bounds every wait.
const patience = 30 * time.Second

type message = echopb.Message

// A conn is a client of either stack.
type conn interface {
	grpc.ClientConnInterface
	io.Closer
	Connect()
	GetState() connectivity.State
	WaitForStateChange(context.Context, connectivity.State) bool
	Target() string
	CanonicalTarget() string
}

// An option is one dial option as each stack spells it.
type option struct {
	stock grpc.DialOption
	ours  godwit.DialOption
}

func serviceConfig(text string) option {
	return option{grpc.WithDefaultServiceConfig(text), godwit.WithDefaultServiceConfig(text)}
}

func statsHandler(h stats.Handler) option {
	return option{grpc.WithStatsHandler(h), godwit.WithStatsHandler(h)}
}

func callCredentials(c credentials.PerRPCCredentials) option {
	return option{grpc.WithPerRPCCredentials(c), godwit.WithPerRPCCredentials(c)}
}

func transportCredentials(c credentials.TransportCredentials) option {
	return option{grpc.WithTransportCredentials(c), godwit.WithTransportCredentials(c)}
}

// A play is one run of a scenario, and its transcript.
type play struct {
	*testing.T
	ctx context.Context
	pairing

	mu        sync.Mutex
	lines     map[string][]string // by who saw them, since they run concurrently
	addresses []string            // replaced in the transcript
}

func (p *play) log(who string, values ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := strings.TrimSpace(fmt.Sprintln(values...))
	for _, address := range p.addresses {
		line = strings.ReplaceAll(line, address, "SERVER")
	}
	p.lines[who] = append(p.lines[who], line)
}

func (p *play) note(values ...any) { p.log("user", values...) }

func (p *play) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func transcript(t *testing.T, on pairing, scenario func(*play)) map[string][]string {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p := &play{ctx: ctx, pairing: on, lines: map[string][]string{}}
	t.Run(fmt.Sprint(on.client, " to ", on.server), func(t *testing.T) {
		p.T = t
		scenario(p)
	})
	if len(p.lines) == 0 || ctx.Err() != nil {
		t.Errorf("the scenario saw nothing, or hung: %v", p.lines)
	}
	return p.lines
}

// compare plays a scenario with every client against grpc-go's server.
func compare(t *testing.T, scenario func(*play)) {
	t.Helper()
	compareWith(t, stock, scenario, pairing{native, stock}, pairing{grpcConn, stock}, pairing{dropIn, stock})
}

// compareWith expects of each candidate what grpc-go's client sees of a server.
func compareWith(t *testing.T, server form, scenario func(*play), candidates ...pairing) {
	t.Helper()
	want := transcript(t, pairing{stock, server}, scenario)
	for _, candidate := range candidates {
		if diff := cmp.Diff(want, transcript(t, candidate, scenario)); diff != "" {
			t.Errorf("- grpc-go, + %s to %s:\n%s", candidate.client, candidate.server, diff)
		}
	}
}

// compareAll also plays each scenario against Godwit's servers.
func compareAll(t *testing.T, scenarios map[string]func(*play)) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			compareWith(t, stock, scenario, pairing{native, stock}, pairing{grpcConn, stock}, pairing{dropIn, stock}, pairing{dropIn, dropIn})
		})
		t.Run(name+" on lean", func(t *testing.T) { compareWith(t, native, scenario, pairing{native, native}) })
	}
}

// serve answers every method with handle, and returns the server's address.
func (p *play) serve(handle func(grpc.ServerStream) error) string {
	return p.serveWith(insecure.NewCredentials(), handle)
}

func (p *play) serveWith(creds credentials.TransportCredentials, handle func(grpc.ServerStream) error) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	p.must(err)
	handler := func(_ any, s grpc.ServerStream) error { return handle(s) }
	p.startServer(listener, creds, handler)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.addresses = append(p.addresses, listener.Addr().String())
	return listener.Addr().String()
}

func (p *play) tryDial(target string, opts ...option) (conn, error) {
	cc, err := p.newClient(target, append([]option{transportCredentials(insecure.NewCredentials())}, opts...))
	if err == nil {
		p.Cleanup(func() { _ = cc.Close() })
	}
	return cc, err
}

func (p *play) dial(target string, opts ...option) conn {
	cc, err := p.tryDial(target, opts...)
	p.must(err)
	return cc
}

// ready returns a client that has connected to a new server.
func (p *play) ready(handle func(grpc.ServerStream) error, opts ...option) conn {
	cc := p.dial(p.serve(handle), opts...)
	cc.Connect()
	p.await(cc, connectivity.Ready)
	return cc
}

func (p *play) await(cc conn, want connectivity.State) {
	for state := cc.GetState(); state != want; state = cc.GetState() {
		if !cc.WaitForStateChange(p.ctx, state) {
			p.Fatalf("the state is %v, want %v", state, want)
		}
	}
}

const method = "/diff.Service/Method"

// unary makes a call, and notes all that came of it.
func (p *play) unary(ctx context.Context, cc conn, request any, opts ...grpc.CallOption) {
	var (
		header, trailer metadata.MD
		reply           message
	)
	err := cc.Invoke(ctx, method, request, &reply, append(opts, grpc.Header(&header), grpc.Trailer(&trailer))...)
	p.note(show(err), brief(&reply), "header", showMD(header), "trailer", showMD(trailer))
}

func (p *play) stream(ctx context.Context, cc conn, clientStreams, serverStreams bool, opts ...grpc.CallOption) grpc.ClientStream {
	s, err := cc.NewStream(ctx, &grpc.StreamDesc{ClientStreams: clientStreams, ServerStreams: serverStreams}, method, opts...)
	p.must(err)
	return s
}

// drain notes the rest of a stream.
func (p *play) drain(s grpc.ClientStream) {
	for {
		var reply message
		err := s.RecvMsg(&reply)
		if p.note("recv", show(err), brief(&reply)); err != nil {
			break
		}
	}
	header, err := s.Header()
	p.note("header", showMD(header), show(err), "trailer", showMD(s.Trailer()), "context", s.Context().Err())
}

func echo(s grpc.ServerStream) error {
	for {
		var request message
		if err := s.RecvMsg(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.SendMsg(&request); err != nil {
			return err
		}
	}
}

// swallow reads the whole request, so that no answer races with its sending.
func swallow(s grpc.ServerStream) (count uint32) {
	for s.RecvMsg(new(message)) == nil {
		count++
	}
	return count
}

// watched notes what the server is sent before it runs handle.
func (p *play) watched(handle func(grpc.ServerStream) error) func(grpc.ServerStream) error {
	return func(s grpc.ServerStream) error {
		md, _ := metadata.FromIncomingContext(s.Context())
		name, _ := grpc.Method(s.Context())
		deadline, _ := s.Context().Deadline()
		p.log("server", name, showMD(md), "minutes left", time.Until(deadline).Round(5*time.Minute).Minutes())
		return handle(s)
	}
}

func show(err error) string {
	st, ok := status.FromError(err)
	if err == nil || !ok {
		return fmt.Sprint(err)
	}
	return fmt.Sprintf("%v(%q, %d details)", st.Code(), st.Message(), len(st.Details()))
}

func brief(m *message) string {
	return fmt.Sprintf("{%q %d %dB}", m.GetText(), m.GetCount(), len(m.GetPayload()))
}

// showMD hides the stack's own name in the user agent.
func showMD(md metadata.MD) string {
	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(md)) {
		fmt.Fprintf(&out, "%s=%q ", name, md[name])
	}
	return "[" + strings.NewReplacer("grpc-go/"+grpc.Version, "STACK", "grpc-go-godwit", "STACK").Replace(out.String()) + "]"
}
