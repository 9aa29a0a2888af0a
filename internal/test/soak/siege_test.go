package soak

import (
	"context"
	"math/rand/v2"
	"runtime/metrics"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/demo/echopb"
)

const (
	// siegeLimit is a besieged server's MaxBufferedBytes.
	siegeLimit = 24 << 20
	// siegeID stands in place of a plan's id, and asks for replies without end.
	siegeID    = "siege"
	siegeReply = 1 << 20
	// Each besieging client keeps its latest calls open, up to this many.
	siegeCalls = 48

	// maxHeap bounds the live heap of all servers and clients together, at any moment.
	maxHeap = 512 << 20
)

func flood(stream grpc.ServerStreamingServer[echopb.Message]) error {
	for {
		if err := stream.Send(&echopb.Message{Payload: noise[:siegeReply]}); err != nil {
			return err
		}
	}
}

// besiege has clients ask for endless replies and read them slowly or not at all. It
// goes on until ctx is done and the server has evicted some of them.
func (s *site) besiege(ctx context.Context, r *rand.Rand) {
	var (
		calls   sync.WaitGroup
		cancels []context.CancelFunc
	)
	defer calls.Wait()
	all, cancelAll := context.WithTimeout(metadata.AppendToOutgoingContext(context.Background(), idKey, siegeID), patience+*duration)
	defer cancelAll()
	for all.Err() == nil {
		now := s.server.Snapshot()
		// Replies are dropped above twice the limit, but several may pass together.
		if now.BufferedBytes > 3*siegeLimit {
			s.ledger.failf("the %s server holds %d MiB", s.name, now.BufferedBytes>>20)
		}
		if ctx.Err() != nil && now.EvictedCalls > 0 {
			return
		}
		call, cancel := context.WithCancel(all)
		cancels = append(cancels, cancel)
		if len(cancels) > siegeCalls*len(s.besiegers) {
			cancels[0]()
			cancels = cancels[1:]
		}
		client, slow := s.besiegers[r.IntN(len(s.besiegers))], r.IntN(8) == 0
		calls.Go(func() { dawdle(call, client, slow) })
		time.Sleep(10 * time.Millisecond)
	}
	s.ledger.failf("the %s server evicted nobody", s.name)
}

// dawdle reads a reply now and then if it is slow, and otherwise none.
func dawdle(ctx context.Context, client echopb.EchoClient, slow bool) {
	stream, err := client.ServerStream(ctx, new(echopb.Message))
	for slow && err == nil {
		time.Sleep(100 * time.Millisecond)
		_, err = stream.Recv()
	}
}

// watchHeap notes the largest live heap that a collection finds before ctx is done.
func (s *soak) watchHeap(ctx context.Context, _ *rand.Rand) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		metrics.Read(live)
		s.peakHeap = max(s.peakHeap, live[0].Value.Uint64())
	}
	if s.peakHeap > maxHeap {
		s.failf("the live heap has reached %d MiB", s.peakHeap>>20)
	}
}
