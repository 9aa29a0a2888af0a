package messages

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/codec/vtpb"
)

// A dawdler looks at the first request that it is shown only once the caller has
// changed it, or has had time enough to.
type dawdler struct {
	shown   atomic.Bool
	changed chan struct{}
	saw     chan string
}

func (*dawdler) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*dawdler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*dawdler) HandleConn(context.Context, stats.ConnStats)                       {}

func (d *dawdler) HandleRPC(_ context.Context, event stats.RPCStats) {
	out, ok := event.(*stats.OutPayload)
	if !ok || d.shown.Swap(true) {
		return
	}
	select {
	case <-d.changed:
	case <-time.After(300 * time.Millisecond):
	}
	d.saw <- out.Payload.(*vtpb.Node).GetText()
}

func TestHedgedCallHasFinishedWithItsRequestWhenItReturns(t *testing.T) {
	server := godwit.NewServer()
	answering(same).Register(server)
	defer server.Stop()
	handler := &dawdler{changed: make(chan struct{}), saw: make(chan string, 1)}
	conn, err := godwit.NewClient("nodes", godwit.WithInProcess(server), godwit.WithStatsHandler(handler),
		godwit.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "hedgingPolicy": {"maxAttempts": 2, "hedgingDelay": "0.001s"}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	request := &vtpb.Node{Text: "as sent"}
	call(t, conn, request)
	request.Text = "changed"
	close(handler.changed)
	if saw := <-handler.saw; saw != "as sent" {
		t.Errorf("the stats handler saw the request %s", saw)
	}
}
