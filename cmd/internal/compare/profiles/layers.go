// Package profiles owns the reading of pprof profiles: which layer each sample
// belongs to, which function is to blame for it, and the tree of a flame graph.
package profiles

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// The layers of a call.
const (
	SystemCalls = "system calls"
	Scheduler   = "scheduler"
	GC          = "GC"
	HTTP2       = "HTTP/2"
	HPACK       = "HPACK"
	TLS         = "TLS"
	Codec       = "codec"
	Framework   = "framework"
	Handler     = "handler"
)

// Layers lists the layers from the kernel up.
var Layers = []string{SystemCalls, Scheduler, GC, HTTP2, HPACK, TLS, Codec, Framework, Handler}

const godwit = "github.com/godwit/godwit"

// prefixes assigns functions to layers; the first match wins. GC includes
// allocation, and the scheduler includes channels and the growing of stacks.
var prefixes = []struct {
	layer    string
	prefixes []string
}{
	{SystemCalls, []string{"syscall.", "golang.org/x/sys/", "internal/poll.ignoringEINTR"}},
	{GC, inRuntime("malloc", "gc", "bgsweep", "bgscavenge", "sweep", "markroot", "scanobject", "wbBuf", "bulkBarrier", "_GC")},
	{Scheduler, inRuntime("schedule", "findRunnable", "mcall", "park_m", "gopark", "goready", "ready", "newproc",
		"goexit0", "gosched", "Gosched", "chansend", "chanrecv", "closechan", "selectgo", "morestack", "newstack",
		"futex", "netpoll", "sysmon", "semacquire", "semrelease")},
	{HPACK, []string{"golang.org/x/net/http2/hpack.", "vendor/golang.org/x/net/http2/hpack.", "github.com/quic-go/qpack."}},
	{Framework, []string{godwit + "/internal/transport/http1."}}, // where net/http's HTTP/1.1 stands
	{HTTP2, []string{"golang.org/x/net/http2.", "net/http.http2", "net/http.(*http2", "net/http.(http2", "net/http/internal/http2.",
		"google.golang.org/grpc/internal/transport.", "golang.org/x/net/http/httpguts.",
		godwit + "/internal/h2wire.", godwit + "/internal/transport/",
		// Other stacks' framing stands in the same place.
		"github.com/quic-go/", "storj.io/drpc/drpcwire.", "storj.io/drpc/drpcmanager.", "storj.io/drpc/drpcstream."}},
	{TLS, []string{"crypto/tls."}},
	{Codec, []string{"google.golang.org/protobuf/", "github.com/golang/protobuf/", "github.com/gogo/protobuf/",
		"github.com/planetscale/vtprotobuf/", "google.golang.org/grpc/encoding/", "encoding/json", "compress/",
		"github.com/klauspost/compress/", godwit + "/compress.", godwit + "/internal/codec.", godwit + "/internal/codec/",
		godwit + "/internal/wirevalue."}},
	{Handler, []string{godwit + "/internal/demo.", godwit + "/cmd/bench/internal/contestant."}},
	{Framework, []string{"google.golang.org/grpc", "connectrpc.com/", "github.com/twitchtv/twirp", "storj.io/drpc",
		"go.opentelemetry.io/", "net/http.", godwit + ".", godwit + "/"}},
}

func inRuntime(names ...string) []string {
	for i, name := range names {
		names[i] = "runtime." + name
	}
	return names
}

// layerOf returns "" for the rest of the standard library, whose time belongs
// to whoever called it.
func layerOf(function *profile.Function) string {
	file := function.Filename
	switch {
	case strings.HasSuffix(file, "_grpc.pb.go"), strings.HasSuffix(file, "_drpc.pb.go"),
		strings.HasSuffix(file, ".connect.go"), strings.HasSuffix(file, ".twirp.go"):
		return Framework
	case strings.HasSuffix(file, ".pb.go"):
		return Codec
	case strings.HasPrefix(function.Name, godwit+"/internal/h2wire.") && path.Base(file) != "frame.go":
		return HPACK
	}
	for _, rule := range prefixes {
		if slices.ContainsFunc(rule.prefixes, func(prefix string) bool { return strings.HasPrefix(function.Name, prefix) }) {
			return rule.layer
		}
	}
	if isStandard(function.Name) {
		return ""
	}
	return Handler
}

// standardRoots begin the standard library's import paths. The lack of a host
// name would not tell them apart: a private module may be called just "shop".
var standardRoots = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed
	encoding errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin
	reflect regexp runtime slices sort strconv strings sync syscall testing text time unicode unique unsafe vendor weak`)

// isStandard also holds for assembly, which has no package in its name, and
// for what the compiler writes, such as type:.eq.
func isStandard(function string) bool {
	function, _, _ = strings.Cut(function, "[") // type arguments have import paths of their own
	root, _, qualified := strings.Cut(function, "/")
	if !qualified {
		root, _, qualified = strings.Cut(function, ".")
	}
	return !qualified || strings.Contains(root, ":") || slices.Contains(standardRoots, root)
}

// Attribute divides a CPU profile among layers and functions, largest first.
func Attribute(p *profile.Profile) (costs []result.Cost, samples int64) {
	counts := map[result.Cost]int64{}
	for _, sample := range p.Sample {
		if frames := stack(sample); len(frames) > 0 && len(sample.Value) > 0 {
			counts[blame(frames)] += sample.Value[0]
			samples += sample.Value[0]
		}
	}
	for cost, count := range counts {
		cost.Share = float64(count) / float64(max(samples, 1))
		costs = append(costs, cost)
	}
	slices.SortFunc(costs, func(a, b result.Cost) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Function, b.Function), cmp.Compare(a.Layer, b.Layer))
	})
	return costs, samples
}

// blame gives a sample to the innermost layer on its stack. It names the
// innermost function above the runtime: who made the system call or the
// allocation says more than syscall.Syscall or runtime.mallocgc does.
func blame(frames []*profile.Function) result.Cost {
	cost := result.Cost{Function: frames[0].Name}
	for _, frame := range frames {
		layer := layerOf(frame)
		if layer == "" {
			continue
		}
		cost.Layer = cmp.Or(cost.Layer, layer)
		cost.Function = frame.Name
		if layer != SystemCalls && layer != Scheduler && layer != GC {
			return cost
		}
	}
	if cost.Layer == "" {
		// Nothing but the standard library: the runtime's own threads, or a
		// goroutine such as database/sql's.
		cost.Layer = Handler
		// The runtime's assembly, such as gogo, has no package in its name.
		if root := frames[len(frames)-1].Name; strings.HasPrefix(root, "runtime.") || !strings.Contains(root, ".") {
			cost.Layer = Scheduler
		}
	}
	return cost
}

// stack lists a sample's functions, innermost first. It is empty for the
// profiler's own work.
func stack(sample *profile.Sample) []*profile.Function {
	var frames []*profile.Function
	for _, location := range sample.Location {
		for _, line := range location.Line {
			if line.Function == nil {
				continue
			}
			if strings.HasPrefix(line.Function.Name, "runtime/pprof.") {
				return nil
			}
			frames = append(frames, line.Function)
		}
	}
	return frames
}
