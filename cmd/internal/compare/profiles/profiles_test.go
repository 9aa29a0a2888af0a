package profiles

import (
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// profileOf takes stacks written innermost first, with their sample counts.
func profileOf(stacks map[string]int64) *profile.Profile {
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "samples"}}}
	for names, count := range stacks {
		sample := &profile.Sample{Value: []int64{count}}
		for name := range strings.FieldsSeq(names) {
			name, file, _ := strings.Cut(name, "@")
			sample.Location = append(sample.Location, &profile.Location{Line: []profile.Line{{Function: &profile.Function{Name: name, Filename: file}}}})
		}
		p.Sample = append(p.Sample, sample)
	}
	return p
}

func TestSamplesGoToTheirLayer(t *testing.T) {
	const serve = " google.golang.org/grpc.(*Server).handleStream"
	for _, c := range []struct{ stack, layer, function string }{
		{"internal/runtime/syscall/linux.Syscall6 syscall.write net.(*conn).Write crypto/tls.(*Conn).Write" + serve, SystemCalls, "crypto/tls.(*Conn).Write"},
		{"internal/runtime/syscall/linux.Syscall6 runtime.netpoll runtime.schedule runtime.mcall", Scheduler, "runtime.mcall"},
		{"runtime.memclrNoHeapPointers runtime.mallocgc runtime.newobject main.handle" + serve, GC, "main.handle"},
		{"runtime.scanObject runtime.gcDrain runtime.gcBgMarkWorker", GC, "runtime.gcBgMarkWorker"},
		{"runtime.selectgo net/http.(*http2serverConn).serve net/http.(*conn).serve", Scheduler, "net/http.(*http2serverConn).serve"},
		{"runtime.memmove net/http.(*http2Framer).WriteData", HTTP2, "net/http.(*http2Framer).WriteData"},
		{"vendor/golang.org/x/net/http2/hpack.huffmanDecode net/http.(*http2Framer).ReadFrame", HPACK, "vendor/golang.org/x/net/http2/hpack.huffmanDecode"},
		{"crypto/internal/fips140/aes/gcm.seal crypto/tls.(*halfConn).encrypt", TLS, "crypto/tls.(*halfConn).encrypt"},
		{"example.com/pb.(*M).UnmarshalVT@m_vtproto.pb.go" + serve, Codec, "example.com/pb.(*M).UnmarshalVT"},
		{"example.com/pb._Handler@m_grpc.pb.go" + serve, Framework, "example.com/pb._Handler"},
		{"crypto/sha256.Sum256 example.com/shop.price" + serve, Handler, "example.com/shop.price"},
		{"crypto/sha256.Sum256 shop/internal/cart.total" + serve, Handler, "shop/internal/cart.total"},
		{"aeshashbody shop.price" + serve, Handler, "shop.price"},
		{"go.uber.org/zap.Any" + serve, Handler, "go.uber.org/zap.Any"},
		{"slices.Grow[go.shape.[]example.com/pb.M] type:.eq.example.com/pb.M" + serve, Framework, serve[1:]},
		{godwit + "/internal/wirevalue.AppendBits" + serve, Codec, godwit + "/internal/wirevalue.AppendBits"},
		{godwit + "/internal/codec/jsonwire.Marshal" + serve, Codec, godwit + "/internal/codec/jsonwire.Marshal"},
		{"github.com/klauspost/compress/flate.(*compressor).write" + serve, Codec, "github.com/klauspost/compress/flate.(*compressor).write"},
		{godwit + "/internal/transport/http1.Serve", Framework, godwit + "/internal/transport/http1.Serve"},
	} {
		costs, _ := Attribute(profileOf(map[string]int64{c.stack: 1}))
		if want := (result.Cost{Layer: c.layer, Function: c.function, Share: 1}); len(costs) != 1 || costs[0] != want {
			t.Errorf("%s: got %v, want %v", c.stack, costs, want)
		}
	}
}

func breakdown(total float64, stacks map[string]int64) Breakdown {
	p := new(result.Profile)
	p.Costs, p.Samples = Attribute(profileOf(stacks))
	return Breakdown{Total: total, profile: p}
}

func TestAHandfulOfSamplesBlamesNobody(t *testing.T) {
	fast := breakdown(1000, map[string]int64{"syscall.write": 20, "main.echo": 1})
	slow := breakdown(1400, map[string]int64{"syscall.write": 19, "main.echo": 2, "main.audit": 6})
	if gaps := slow.Gaps(fast); gaps != nil {
		t.Errorf("gaps = %+v", gaps)
	}

	// The layer has enough samples, but none of its functions has.
	scattered := map[string]int64{"syscall.write": 100}
	for _, name := range strings.Fields("a b c d e f g h i j k l") {
		scattered["main."+name] = 5
	}
	gaps := breakdown(1600, scattered).Gaps(breakdown(1000, map[string]int64{"syscall.write": 100}))
	if len(gaps) != 1 || gaps[0].Name != Handler || gaps[0].Functions != nil {
		t.Errorf("gaps = %+v", gaps)
	}
}

func TestGapsNameTheFunction(t *testing.T) {
	fast := breakdown(1000, map[string]int64{"syscall.write": 50, "main.echo": 50, "runtime/pprof.profileWriter": 99})
	slow := breakdown(4000, map[string]int64{"syscall.write": 13, "main.echo": 12, "main.audit": 75})
	gaps := slow.Gaps(fast)
	if len(gaps) != 1 || gaps[0].Name != Handler || gaps[0].Functions[0].Name != "main.audit" || gaps[0].Functions[0].Extra != 3000 {
		t.Errorf("gaps = %+v", gaps)
	}
}

func TestFlameMergesCallers(t *testing.T) {
	root := Flame(profileOf(map[string]int64{"main.b main.main": 2, "main.a main.main": 3}))
	if len(root.Children) != 1 || root.Children[0].Value != 5 {
		t.Fatalf("root = %+v", root)
	}
	if leaves := root.Children[0].Children; len(leaves) != 2 || leaves[0].Name != "main.a" || leaves[0].Value != 3 {
		t.Errorf("leaves = %+v", leaves)
	}
}
