package channel

import (
	"context"
	"log/slog"
	"slices"

	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
)

// track keeps conn where Close can find it, and tells the stats handlers of it.
// They run on a goroutine that is not among the tasks, since they may call Close.
func (ch *Channel) track(conn *ReadyConn) {
	conn.reported = make(chan struct{})
	ch.mu.Lock()
	conn.announcing = len(ch.cfg.Stats) > 0
	ch.conns = append(ch.conns, conn)
	ch.mu.Unlock()
	if ch.ctx.Err() != nil {
		conn.Close(ErrClosed)
	}
	announced := make(chan struct{})
	go ch.report(conn, announced)
	select {
	case <-announced:
	case <-ch.ctx.Done():
		conn.Close(ErrClosed)
		<-conn.Done()
	}
}

// report follows a connection from its beginning to its end.
func (ch *Channel) report(conn *ReadyConn, announced chan<- struct{}) {
	defer close(conn.reported)
	ctx, cancel := context.WithCancel(context.Background())
	ctx = peer.NewContext(ctx, new(conn.Peer))
	for _, handler := range ch.cfg.Stats {
		ctx = handler.TagConn(ctx, &stats.ConnTagInfo{RemoteAddr: conn.Peer.Addr, LocalAddr: conn.Peer.LocalAddr})
	}
	for _, handler := range ch.cfg.Stats {
		handler.HandleConn(ctx, &stats.ConnBegin{Client: true})
	}
	ch.mu.Lock()
	conn.announcing = false
	ch.mu.Unlock()
	close(announced)

	<-conn.Done()
	cancel()
	last := conn.Stats()
	// From here on, a Close that has not begun will not wait for this goroutine.
	ch.mu.Lock()
	ch.conns = slices.DeleteFunc(slices.Clone(ch.conns), func(other *ReadyConn) bool { return other == conn })
	ch.totals.count(last)
	ch.mu.Unlock()
	if ch.ctx.Err() == nil {
		ch.log(slog.LevelDebug, "a connection ended", slog.String("address", conn.address.Addr), slog.Any("error", conn.Err()))
	}
	for _, handler := range ch.cfg.Stats {
		handler.HandleConn(ctx, &stats.ConnEnd{Client: true})
	}
}
