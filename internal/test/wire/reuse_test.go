package wire

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/codec/vtpb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

type nodeServer struct {
	vtpb.UnimplementedNodesServer
	seen     sync.Map // of *vtpb.Node
	repeated atomic.Int64
}

func (s *nodeServer) Unary(_ context.Context, request *vtpb.Node) (*vtpb.Node, error) {
	if _, seen := s.seen.LoadOrStore(request, true); seen {
		s.repeated.Add(1)
	}
	if request.GetFlag() {
		return request, nil
	}
	reply := vtpb.NodeFromVTPool()
	proto.Merge(reply, request)
	return reply, nil
}

func TestMessagesAreReusedOnlyOnRequestAndNeverMixed(t *testing.T) {
	for _, reuse := range []bool{false, true} {
		var options []godwit.ServerOption
		if reuse {
			options = append(options, godwit.ReuseMessages())
		}
		server, nodes, listener := godwit.NewServer(options...), new(nodeServer), fixture.Listen(t)
		vtpb.RegisterNodesServer(server, nodes)
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		conn := fixture.DialStock(t, listener.Addr().String())

		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 50 {
					request, reply := &vtpb.Node{Flag: i%2 == 0, Data: []byte(strings.Repeat(strconv.Itoa(caller), i%7))}, new(vtpb.Node)
					for range i % 3 {
						request.Children = append(request.Children, &vtpb.Node{Numbers: []int64{int64(caller), int64(i)}[:i%2]})
					}
					if err := conn.Invoke(fixture.Context(t), "/godwit.test.vt.Nodes/Unary", request, reply); err != nil || !proto.Equal(reply, request) {
						t.Errorf("sent %v, got %v, %v", request, reply, err)
					}
				}
			})
		}
		callers.Wait()
		if n := nodes.repeated.Load(); (n > 0) != reuse {
			t.Errorf("with reuse %v, %d requests were in a message seen before", reuse, n)
		}
	}
}

func TestStreamsKeepTheirMessagesUnderReuse(t *testing.T) {
	server := startServer(t, func(stream grpc.ServerStream) error {
		var request vtpb.Node
		var kept []byte
		for range 2 {
			kept = request.GetData()
			if err := stream.RecvMsg(&request); err != nil {
				return err
			}
		}
		return stream.SendMsg(&vtpb.Node{Data: kept})
	}, godwit.ReuseMessages())
	peer := h2test.Dial(t, server.addr)
	first, second := []byte("\x12\x03one"), []byte("\x12\x03two")
	peer.Open(1, customMethod)
	peer.Data(1, true, append(h2test.Envelope(0, first), h2test.Envelope(0, second)...))
	peer.ExpectReply(1, first)
}
