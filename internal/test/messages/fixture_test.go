package messages

import (
	"context"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/codec/vtpb"
	"github.com/godwit/godwit/internal/test/pairs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachPair(t *testing.T, test func(*testing.T, pairs.Pair)) {
	for _, p := range pairs.All() {
		t.Run(p.Name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// nodes serves a type that has vtprotobuf's methods.
type nodes struct {
	vtpb.UnimplementedNodesServer
	answer func(*vtpb.Node) *vtpb.Node
}

func (n nodes) Unary(_ context.Context, request *vtpb.Node) (*vtpb.Node, error) {
	return n.answer(request), nil
}

func answering(answer func(*vtpb.Node) *vtpb.Node, options ...godwit.ServerOption) pairs.Service {
	return pairs.Service{
		Register: func(s grpc.ServiceRegistrar) { vtpb.RegisterNodesServer(s, nodes{answer: answer}) },
		Options:  options,
	}
}

func same(request *vtpb.Node) *vtpb.Node { return request }

func call(t *testing.T, conn grpc.ClientConnInterface, request any, options ...grpc.CallOption) *vtpb.Node {
	t.Helper()
	reply := new(vtpb.Node)
	if err := conn.Invoke(t.Context(), "/godwit.test.vt.Nodes/Unary", request, reply, options...); err != nil {
		t.Fatal(err)
	}
	return reply
}
