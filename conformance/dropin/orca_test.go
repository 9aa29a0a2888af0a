package dropin_test

import (
	"context"
	"testing"

	orcapb "github.com/cncf/xds/go/xds/data/orca/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/orca"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// A loadWatcher is given the reports of one backend. It travels to the balancer
// in the attributes of that backend's address.
type loadWatcher struct {
	perCall   chan any
	outOfBand chan *orcapb.OrcaLoadReport
}

func (w *loadWatcher) OnLoadReport(report *orcapb.OrcaLoadReport) {
	select {
	case w.outOfBand <- report:
	default:
	}
}

// A watchingPicker sends every call to the one backend.
type watchingPicker struct {
	backend balancer.SubConn
	watcher *loadWatcher
}

func init() { balancer.Register(base.NewBalancerBuilder("watching", watchingPicker{}, base.Config{})) }

func (watchingPicker) Build(info base.PickerBuildInfo) balancer.Picker {
	for backend, about := range info.ReadySCs {
		watcher := about.Address.Attributes.Value(watchingPicker{}).(*loadWatcher)
		orca.RegisterOOBListener(backend, watcher, orca.OOBListenerOptions{}) // It ends with the connection.
		return watchingPicker{backend, watcher}
	}
	return base.NewErrPicker(balancer.ErrNoSubConnAvailable)
}

func (p watchingPicker) Pick(balancer.PickInfo) (balancer.PickResult, error) {
	return balancer.PickResult{SubConn: p.backend, Done: func(info balancer.DoneInfo) { p.watcher.perCall <- info.ServerLoad }}, nil
}

// A costlyEcho reports what each call cost.
type costlyEcho struct{ demo.Echo }

func (e costlyEcho) Unary(ctx context.Context, request *echopb.Message) (*echopb.Message, error) {
	orca.CallMetricsRecorderFromContext(ctx).SetRequestCost("rows", 1)
	return e.Echo.Unary(ctx, request)
}

func (e costlyEcho) ServerStream(request *echopb.Message, stream echopb.Echo_ServerStreamServer) error {
	orca.CallMetricsRecorderFromContext(stream.Context()).SetRequestCost("rows", 3)
	return e.Echo.ServerStream(request, stream)
}

func TestORCA(t *testing.T) {
	compare(t, func(r *run) {
		load := orca.NewServerMetricsRecorder()
		load.SetCPUUtilization(0.5)
		s := grpc.NewServer(orca.CallMetricsServerOption(load))
		echopb.RegisterEchoServer(s, costlyEcho{})
		r.must(orca.Register(s, orca.ServiceOptions{ServerMetricsProvider: load}))

		watcher := &loadWatcher{make(chan any, 3), make(chan *orcapb.OrcaLoadReport, 1)}
		backends := manual.NewBuilderWithScheme("backends")
		backends.InitialState(resolver.State{Addresses: []resolver.Address{
			{Addr: r.start(s), Attributes: attributes.New(watchingPicker{}, watcher)},
		}})
		r.exerciseEcho(r.ctx, r.dial("backends:///echo", grpc.WithResolvers(backends),
			grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"watching":{}}]}`)))

		for _, call := range []string{"unary", "stream", "unknown"} {
			report, ok := receive(r, watcher.perCall).(*orcapb.OrcaLoadReport)
			r.note("load of", call, ok, report.GetCpuUtilization(), report.GetRequestCost())
		}
		r.note("out of band", receive(r, watcher.outOfBand).GetCpuUtilization())
		r.expectNotes("load of unary true 0.5 map[rows:1]", "load of stream true 0.5 map[rows:3]", "out of band 0.5")
	})
}
