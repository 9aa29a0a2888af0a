//go:build unix

package codec

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

func BenchmarkEncode(b *testing.B) {
	for _, schema := range schemas {
		b.Run(schema.name, func(b *testing.B) {
			messages := schema.messages()
			var reused []byte
			compare(b, func() {
				// This is how grpc-go encodes into a pooled buffer.
				for _, m := range messages {
					proto.Size(m)
					reused = must(proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(reused[:0], m))
				}
			}, func() {
				for _, m := range messages {
					must(fastpb.Marshal(m)).Free()
				}
			})
		})
	}
}

func BenchmarkDecode(b *testing.B) { benchmarkDecode(b, fastpb.Options{}) }

func BenchmarkDecodeBatch(b *testing.B) { benchmarkDecode(b, fastpb.Options{Batch: true}) }

func benchmarkDecode(b *testing.B, options fastpb.Options) {
	for _, schema := range schemas {
		b.Run(schema.name, func(b *testing.B) {
			messages := schema.messages()
			kind := messages[0].ProtoReflect().Type()
			var inputs [][]byte
			for _, m := range messages {
				inputs = append(inputs, must(proto.Marshal(m)))
			}
			compare(b, func() {
				for _, data := range inputs {
					must(data, proto.Unmarshal(data, kind.New().Interface()))
				}
			}, func() {
				for _, data := range inputs {
					must(options.Unmarshal(data, kind.New().Interface()))
				}
			})
		})
	}
}

// compare runs the two in turns, and reports package proto's CPU time divided by
// ours. A turn is long enough to pay for its own collections.
func compare(b *testing.B, stock, ours func()) {
	var stockTime, ourTime time.Duration
	for b.Loop() {
		stockTime += timeOf(stock)
		ourTime += timeOf(ours)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(ourTime)/float64(b.N), "ns/pass")
	b.ReportMetric(float64(stockTime)/float64(ourTime), "x-proto")
}

// timeOf returns the mean CPU time of a pass over one turn.
func timeOf(pass func()) time.Duration {
	const turn = 40 * time.Millisecond
	runtime.GC()
	start := cpuTime()
	passes := 0
	for cpuTime()-start < turn {
		pass()
		passes++
	}
	return (cpuTime() - start) / time.Duration(passes)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
