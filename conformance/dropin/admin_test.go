package dropin_test

import (
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/admin"
	channelzpb "google.golang.org/grpc/channelz/grpc_channelz_v1"

	"github.com/godwit/godwit/internal/demo"
)

func TestAdminChannelz(t *testing.T) {
	compare(t, func(r *run) {
		// The admin services have a server of their own, so that asking moves no counter.
		adminServer := grpc.NewServer()
		cleanup, err := admin.Register(adminServer)
		r.must(err)
		defer cleanup()
		channelz := channelzpb.NewChannelzClient(r.dial(r.start(adminServer)))

		s := grpc.NewServer()
		demo.Register(s)
		address := r.start(s)
		conn := r.dial(address)
		r.connect(conn)
		r.note("server before", counts(r.findServer(channelz, address).GetData()))
		r.note("channel before", counts(r.findChannel(channelz, address).GetData()))

		r.exerciseEcho(r.ctx, conn)
		// A server counts a call after it has answered.
		r.eventually("the server to count two successes", func() bool {
			return r.findServer(channelz, address).GetData().GetCallsSucceeded() == 2
		})
		server, channel := r.findServer(channelz, address).GetData(), r.findChannel(channelz, address).GetData()
		r.note("server after", counts(server), server.GetLastCallStartedTimestamp().GetSeconds() > 0)
		r.note("channel after", counts(channel), channel.GetLastCallStartedTimestamp().GetSeconds() > 0, channel.GetState().GetState())
		r.expectNotes("server before [0 0 0]", "channel before [0 0 0]", "server after [2 2 0] true", "channel after [3 2 1] true READY")

		r.must(conn.Close())
		s.GracefulStop()
		r.eventually("channelz to forget both", func() bool {
			return r.lookUpServer(channelz, address) == nil && r.lookUpChannel(channelz, address) == nil
		})
	})
}

type callCounts interface {
	GetCallsStarted() int64
	GetCallsSucceeded() int64
	GetCallsFailed() int64
}

func counts(c callCounts) []int64 {
	return []int64{c.GetCallsStarted(), c.GetCallsSucceeded(), c.GetCallsFailed()}
}

// lookUpServer returns the server that has a listener at address, or nil.
func (r *run) lookUpServer(channelz channelzpb.ChannelzClient, address string) *channelzpb.Server {
	list, err := channelz.GetServers(r.ctx, new(channelzpb.GetServersRequest))
	r.must(err)
	for _, server := range list.GetServer() {
		if slices.ContainsFunc(server.GetListenSocket(), func(socket *channelzpb.SocketRef) bool { return socket.GetName() == address }) {
			return server
		}
	}
	return nil
}

func (r *run) lookUpChannel(channelz channelzpb.ChannelzClient, target string) *channelzpb.Channel {
	list, err := channelz.GetTopChannels(r.ctx, new(channelzpb.GetTopChannelsRequest))
	r.must(err)
	for _, channel := range list.GetChannel() {
		if channel.GetData().GetTarget() == target {
			return channel
		}
	}
	return nil
}

func (r *run) findServer(channelz channelzpb.ChannelzClient, address string) *channelzpb.Server {
	server := r.lookUpServer(channelz, address)
	if server == nil {
		r.Fatalf("channelz lists no server that listens on %s", address)
	}
	return server
}

func (r *run) findChannel(channelz channelzpb.ChannelzClient, target string) *channelzpb.Channel {
	channel := r.lookUpChannel(channelz, target)
	if channel == nil {
		r.Fatalf("channelz lists no channel to %s", target)
	}
	return channel
}
