package messages

import (
	"fmt"
	"net"
	"reflect"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/codec/vtpb"
	"github.com/godwit/godwit/internal/test/pairs"
)

// The allocator has no size class of this many bytes, so such strings touch only in a slab.
const textSize = 17

func tree(round int) *vtpb.Node {
	node := &vtpb.Node{Nodes: map[string]*vtpb.Node{}}
	for i := range 50 {
		text := fmt.Sprintf("%08d/%08d", round, i)
		node.Texts = append(node.Texts, text)
		node.Children = append(node.Children, &vtpb.Node{Data: []byte(text), Numbers: []int64{int64(round), int64(i)}})
		node.Nodes[text] = &vtpb.Node{Choice: &vtpb.Node_ChosenText{ChosenText: text}}
	}
	return node
}

func isBatched(node *vtpb.Node) bool {
	address := func(i int) uintptr { return reflect.ValueOf(node.GetTexts()[i]).Pointer() }
	return address(1) == address(0)+textSize
}

func TestBatchAllocationAppliesOnlyWhereItIsAskedFor(t *testing.T) {
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		subtypes := []string{"proto"}
		if p.Client == pairs.Native && p.Server == pairs.Native {
			subtypes = append(subtypes, "json")
		}
		report := func(request *vtpb.Node) *vtpb.Node {
			request.Flag = isBatched(request)
			return request
		}
		plainServer := p.Connect(t, answering(report))
		batchServer := p.Connect(t, answering(report, godwit.BatchAllocation()))
		for _, subtype := range subtypes {
			codec := grpc.CallContentSubtype(subtype)
			reply := call(t, batchServer, tree(0), codec)
			if reply.GetFlag() != (p.Server != pairs.Stock) || isBatched(reply) {
				t.Errorf("%s, asked of the server: it batched: %t; the client did: %t", subtype, reply.GetFlag(), isBatched(reply))
			}
			reply = call(t, plainServer, tree(0), codec, godwit.UseBatchAllocation())
			if reply.GetFlag() || isBatched(reply) != (p.Client != pairs.Stock) {
				t.Errorf("%s, asked of the client: it batched: %t; the server did: %t", subtype, isBatched(reply), reply.GetFlag())
			}
		}
	})
}

func TestWithBatchAllocationAppliesToEveryCall(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := godwit.NewServer()
	answering(same).Register(server)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := godwit.NewClient(listener.Addr().String(),
		godwit.WithTransportCredentials(insecure.NewCredentials()), godwit.WithBatchAllocation())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if !isBatched(call(t, conn, tree(0))) {
		t.Error("the reply is not in slabs")
	}
}

func TestBatchedMessagesMayBeKept(t *testing.T) {
	const rounds = 20
	eachPair(t, func(t *testing.T, p pairs.Pair) {
		requests := make(chan *vtpb.Node, rounds)
		keep := func(request *vtpb.Node) *vtpb.Node {
			requests <- request
			return request
		}
		conn := p.Connect(t, answering(keep, godwit.BatchAllocation()))
		var replies []*vtpb.Node
		for round := range rounds {
			replies = append(replies, call(t, conn, tree(round), godwit.UseBatchAllocation()))
		}
		for round, reply := range replies {
			if !proto.Equal(<-requests, tree(round)) || !proto.Equal(reply, tree(round)) {
				t.Fatalf("the messages of call %d changed after it", round)
			}
		}
	})
}
