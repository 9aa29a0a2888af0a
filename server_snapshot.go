package godwit

// A ServerSnapshot is the state of a server at one moment. Totals count since
// the server was made, closed connections included.
type ServerSnapshot struct {
	// Connections are those accepted by Serve, and in-process ones. Those of HTTP/3, and
	// of requests that come through ServeHTTP, are not listed.
	Connections []ConnSnapshot

	// Workers counts the goroutines that run handlers, and IdleWorkers those of them
	// that have no call.
	Workers, IdleWorkers int
	// BufferedBytes is what MaxBufferedBytes limits. It is zero without that option.
	BufferedBytes int64

	// TotalConnections and TotalStreams include the ones open now.
	TotalConnections, TotalStreams uint64
	// ResetsSent and ResetsReceived count RST_STREAM frames.
	ResetsSent, ResetsReceived uint64
	// ShedCalls were refused or ended under MaxActiveCalls or MaxBufferedBytes.
	ShedCalls uint64
	// EvictedCalls counts the shed calls that were ended because they had stalled. A
	// connection that is closed because its client reads nothing counts as one.
	EvictedCalls uint64
	// Panics counts the panics recovered from handlers, interceptors and stats handlers.
	Panics uint64
	// GoAwaysSent counts connections by the reason of their last GOAWAY.
	GoAwaysSent map[string]uint64
}

// Snapshot returns the server's state. It takes time in proportion to the
// number of streams, and is meant for operators, not for every call. After
// [Adopt], it covers all that Godwit serves for the *grpc.Server.
func (s *Server) Snapshot() ServerSnapshot {
	now := s.engine.Snapshot()
	snapshot := ServerSnapshot{
		Workers: now.Workers, IdleWorkers: now.IdleWorkers, BufferedBytes: now.BufferedBytes,
		TotalConnections: now.Totals.Connections, TotalStreams: now.Totals.Streams,
		ResetsSent: now.Totals.ResetsSent, ResetsReceived: now.Totals.ResetsReceived, GoAwaysSent: now.Totals.GoAways,
		ShedCalls: now.Shed, EvictedCalls: now.Evicted, Panics: now.Panics,
	}
	for _, stats := range now.Open {
		snapshot.Connections = append(snapshot.Connections, snapshotConn(stats))
	}
	return snapshot
}
