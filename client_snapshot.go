package godwit

import "google.golang.org/grpc/connectivity"

// A ClientSnapshot is the state of a client at one moment. Totals count since
// the client was made, closed connections included.
type ClientSnapshot struct {
	Target string             // as given to NewClient
	State  connectivity.State // as GetState returns it
	// Calls counts the calls in progress, including those that wait for a connection.
	Calls int
	// Connections lists the open connections, oldest first, including draining ones.
	Connections []ConnSnapshot

	// TotalConnections and TotalStreams include the ones open now.
	TotalConnections, TotalStreams uint64
	// ResetsSent and ResetsReceived count RST_STREAM frames.
	ResetsSent, ResetsReceived uint64
	// GoAwaysReceived counts connections by the reason of their last GOAWAY.
	GoAwaysReceived map[string]uint64
	// FailedDials counts connection attempts that failed.
	FailedDials uint64
	// LastDialError is the cause of the latest failed attempt, or "".
	LastDialError string
}

// Snapshot returns the client's state. It takes time in proportion to the
// number of streams, and is meant for operators, not for every call.
func (cc *ClientConn) Snapshot() ClientSnapshot {
	ch := cc.engine.Channel()
	open, totals := ch.Connections()
	snapshot := ClientSnapshot{
		Target: ch.Target(), State: ch.State(), Calls: ch.Calls(),
		TotalConnections: totals.Connections, TotalStreams: totals.Streams,
		ResetsSent: totals.ResetsSent, ResetsReceived: totals.ResetsReceived, GoAwaysReceived: totals.GoAways,
		FailedDials: totals.FailedDials, LastDialError: totals.LastDialError,
	}
	for _, stats := range open {
		snapshot.Connections = append(snapshot.Connections, snapshotConn(stats))
	}
	return snapshot
}
