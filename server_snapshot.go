package godwit

import (
	"maps"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/stream"
)

// A ServerSnapshot is the state of a server at one moment. Totals count since
// the server was made, closed connections included.
type ServerSnapshot struct {
	// Connections are those accepted by Serve, and in-process ones. Requests that
	// come through ServeHTTP, HTTP/3's among them, have none here.
	Connections []ConnSnapshot

	// Workers are the goroutines that run handlers; the idle ones are among them.
	Workers, IdleWorkers int
	// BufferedBytes is what MaxBufferedBytes limits. It is counted only then.
	BufferedBytes int64

	// TotalConnections and TotalStreams include the ones open now.
	TotalConnections, TotalStreams uint64
	// ResetsSent and ResetsReceived count RST_STREAM frames.
	ResetsSent, ResetsReceived uint64
	// ShedCalls were refused or ended under MaxActiveCalls or MaxBufferedBytes.
	ShedCalls uint64
	// EvictedCalls are those of them that were ended because they had stalled. A
	// connection that is closed because its client reads nothing counts as one.
	EvictedCalls uint64
	// Panics counts those recovered from handlers, interceptors and stats handlers.
	Panics uint64
	// GoAwaysSent counts connections by the reason of their last GOAWAY.
	GoAwaysSent map[string]uint64
}

// closedConns is what remains of a server's closed connections.
type closedConns struct {
	lingering int // closed, and still among the server's for their handlers
	totals    ServerSnapshot
}

func (c *closedConns) add(stats stream.ConnStats) { c.totals.count(stats) }

func (s *ServerSnapshot) count(stats stream.ConnStats) {
	s.TotalConnections++
	s.TotalStreams += stats.TotalStreams
	s.ResetsSent += stats.ResetsSent
	s.ResetsReceived += stats.ResetsReceived
	if stats.GoAwaySent == "" {
		return
	}
	// A fault's description varies with what the peer sent, and would make the
	// map unbounded; the fixed reasons are single words.
	reason := stats.GoAwaySent
	if code, debug, _ := strings.Cut(reason, ": "); strings.Contains(debug, " ") {
		reason = code
	}
	if s.GoAwaysSent == nil {
		s.GoAwaysSent = map[string]uint64{}
	}
	s.GoAwaysSent[reason]++
}

// Snapshot returns the server's state. It takes time in proportion to the
// number of streams, and is meant for operators, not for every call. After
// [Adopt], it covers all that Godwit serves for the *grpc.Server.
func (s *Server) Snapshot() ServerSnapshot {
	s.mu.Lock()
	snapshot := s.closed.totals
	snapshot.GoAwaysSent = maps.Clone(snapshot.GoAwaysSent)
	conns := slices.Collect(maps.Keys(s.conns))
	servers := s.servers
	s.mu.Unlock()

	for _, c := range conns {
		c.mu.Lock()
		session := c.session
		c.mu.Unlock()
		if session != nil && c.raw != nil {
			stats := session.Stats()
			snapshot.count(stats)
			snapshot.Connections = append(snapshot.Connections, snapshotConn(stats))
		}
	}
	snapshot.Workers, snapshot.IdleWorkers = s.workers.Count()
	for _, server := range servers {
		shed, panics := server.calls.Counts()
		snapshot.BufferedBytes += server.ledger.Bytes()
		evicted := server.ledger.Evictions()
		snapshot.ShedCalls += shed + evicted
		snapshot.EvictedCalls += evicted
		snapshot.Panics += panics
	}
	return snapshot
}
