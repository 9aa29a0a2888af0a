package cores

import (
	"fmt"
	"net"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// BenchmarkCallers has two callers for each processor. The server has the limits
// whose counters all calls share.
func BenchmarkCallers(b *testing.B) {
	for _, size := range []int{32, 1 << 20} {
		b.Run(fmt.Sprintf("size=%d/connections=one", size), func(b *testing.B) { call(b, size, 1) })
		b.Run(fmt.Sprintf("size=%d/connections=many", size), func(b *testing.B) { call(b, size, runtime.GOMAXPROCS(0)) })
	}
}

func call(b *testing.B, size, connections int) {
	clients := connect(b, connections)
	request := &echopb.Message{Payload: make([]byte, size)}
	var callers atomic.Int64
	b.SetParallelism(2)
	stopsBefore, secondsBefore := stopping()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		client := clients[int(callers.Add(1))%len(clients)]
		for pb.Next() {
			if _, err := client.Unary(b.Context(), request); err != nil {
				b.Error(err)
				return
			}
		}
	})
	stops, seconds := stopping()
	b.ReportMetric(1e6*(seconds-secondsBefore)/max(stops-stopsBefore, 1), "µs/stop")
}

func connect(b *testing.B, connections int) (clients []echopb.EchoClient) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	server := godwit.NewServer(godwit.MaxActiveCalls(1<<20), godwit.MaxBufferedBytes(1<<30))
	demo.Register(server)
	go func() { _ = server.Serve(listener) }()
	b.Cleanup(server.Stop)
	for range connections {
		conn, err := godwit.NewClient(listener.Addr().String(), godwit.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = conn.Close() })
		clients = append(clients, echopb.NewEchoClient(conn))
	}
	return clients
}

// stopping returns how often the collector has stopped the world, and about how long
// it has waited for the last thread to stop.
func stopping() (stops, seconds float64) {
	sample := []metrics.Sample{{Name: "/sched/pauses/stopping/gc:seconds"}}
	metrics.Read(sample)
	histogram := sample[0].Value.Float64Histogram()
	for i, count := range histogram.Counts {
		stops += float64(count)
		seconds += float64(count) * max(histogram.Buckets[i], 0)
	}
	return stops, seconds
}
