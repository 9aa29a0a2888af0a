package broker

import (
	"bytes"
	"compress/gzip"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const maxInflated = 16 << 20

func TestLedgerNeverPassesAnUnsettledEntry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		const entries = 12
		var l ledger
		var positions []*position
		for i := range entries {
			positions = append(positions, l.add(int64(i*3))) // Offsets may skip.
		}
		fates, stored := make([]outcome, entries), provider.NoOffset
		for _, i := range random.Perm(entries) {
			fates[i] = []outcome{acked, rejected}[random.IntN(2)]
			stored = max(stored, l.settle(positions[i], fates[i] == acked))
			want := provider.NoOffset
			for j := 0; j < entries && fates[j] != ""; j++ {
				if fates[j] == acked {
					want = positions[j].offset
				}
			}
			if stored != want {
				t.Fatalf("after %q the stored offset is %d, want %d", fates, stored, want)
			}
		}
	}
}

func TestBucketRefillsAndIsForgotten(t *testing.T) {
	limit, start := RateLimit{Burst: 2, Refill: 10 * time.Second, Forget: 6 * time.Second}, time.Now()
	var b bucket
	var got []bool
	for _, second := range []int{0, 0, 0, 5, 10, 10, 17, 17, 17} {
		ok, _ := b.take(limit, start.Add(time.Duration(second)*time.Second))
		got = append(got, ok)
	}
	if want := []bool{true, true, false, false, true, false, true, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAvailability(t *testing.T) {
	start := time.Now()
	samples := []loadSample{{at: start, cpuSeconds: 100, resident: 900}, {at: start.Add(time.Minute), cpuSeconds: 115, resident: 1000}}
	var h healthService
	h.load.Store(available(samples, newCapacity(0.5, 1000)))
	if s := h.status("", false).GetStatus(); s.CpuAvailability != 0.5 || s.MemoryAvailability != 0.05 || s.Code != arkepb.HealthStatus_UNHEALTHY {
		t.Errorf("in a container: %v", s)
	}
	h.load.Store(available(samples[:1], capacity{cores: 1}))
	if s := h.status("", false).GetStatus(); s.CpuAvailability != -1 || s.MemoryAvailability != -1 || s.Code != arkepb.HealthStatus_OK {
		t.Errorf("with nothing known: %v", s)
	}
}

func TestInflateIsBounded(t *testing.T) {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(make([]byte, maxInflated+1))
	w.Close()
	entry := provider.Entry{Headers: map[string]string{encodingHeader: "gzip"}, Body: packed.Bytes()}
	inflate(&entry, maxInflated)
	if len(entry.Body) != packed.Len() || entry.Headers[encodingHeader] != "gzip" {
		t.Errorf("the entry now has %d bytes and headers %v", len(entry.Body), entry.Headers)
	}
}

// Only the matcher runs here; nothing is dialled.
func TestAllowList(t *testing.T) {
	list, err := ParseAllowList([]string{"*.MQ.example", "one.example:5672", "[::1]:4222"})
	if err != nil {
		t.Fatal(err)
	}
	for broker, want := range map[allowed]bool{
		{"a.mq.EXAMPLE", 1}: true, {"mq.example", 1}: false, {"a.mq.example.other.example", 1}: false,
		{"one.example", 5672}: true, {"one.example", 15672}: false, {"::1", 4222}: true,
	} {
		if list.allows(broker.pattern, broker.port) != want {
			t.Errorf("%v: want %t", broker, want)
		}
	}
	for _, entry := range []string{"", "host:0", "host:amqp", "192.0.2.0/24", "192.0.2.*"} {
		if _, err := ParseAllowList([]string{entry}); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func FuzzAllowList(f *testing.F) {
	f.Add("*.example:1", "a.example")
	f.Fuzz(func(t *testing.T, entry, host string) {
		list, err := ParseAllowList([]string{entry})
		if err == nil && !strings.Contains(entry, "*") && list.allows(host, 1) && !strings.Contains(strings.ToLower(entry), strings.ToLower(host)) {
			t.Errorf("%q allows %q", entry, host)
		}
	})
}
