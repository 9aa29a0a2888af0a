package broker_test

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/godwit/godwit/internal/arkepb"
)

// startNATSCluster returns three servers that have chosen a leader.
func startNATSCluster(t *testing.T) []*server.Server {
	// JetStream wants a route before it starts, so the first server's port must
	// be known. A link to it can listen before the server does.
	seed, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { seed.Close() })
	var nodes []*server.Server
	for i := range 3 {
		node, err := newNATS(&server.Options{
			ServerName: fmt.Sprint("node", i), StoreDir: t.TempDir(),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: server.RANDOM_PORT},
			Routes:  server.RoutesFromStr("nats://" + seed.Addr().String()),
		})
		check(t, err)
		t.Cleanup(func() {
			node.Shutdown()
			node.WaitForShutdown()
		})
		if nodes = append(nodes, node); i == 0 {
			go new(link).serve(seed, int32(node.ClusterAddr().Port))
		}
	}
	eventually(t, "a leader that knows every node", func() bool {
		return slices.ContainsFunc(nodes, func(node *server.Server) bool { return len(node.JetStreamClusterPeers()) == len(nodes) })
	})
	return nodes
}

func TestNATSClusterOutlivesANode(t *testing.T) {
	t.Parallel()
	nodes, source := startNATSCluster(t), queue(nil)
	through := func(node *server.Server) *client {
		config := &arkepb.ConnectionConfiguration{Provider: "nats", Host: "127.0.0.1", Port: portOf(node.Addr().String())}
		return dial(t, startProxy(t, "--nats-replicas=3").address).connect(config)
	}
	first, second := through(nodes[0]), through(nodes[1])
	first.declare(source)
	first.publish(source.Address, "replicated")

	nodes[0].Shutdown()
	// Requests fail while the others choose new leaders.
	var s *call
	eventually(t, "a subscription", func() bool {
		s = second.open(source)
		header, _ := s.stream.Header()
		return len(header.Get("arke-subscription")) > 0
	})
	s.take("replicated")
}
