package http3

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/quic-go/quic-go/quicvarint"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httpclient"
)

const (
	// The count of received packets is read this often.
	watchInterval = 500 * time.Millisecond
	// After this much silence, the answer to a ping is overdue.
	suspectSilence = clientPingInterval + watchInterval
	// A probe has this long, and four round trips, to be answered.
	probeTime = time.Second
	// The old connection then gets this many last chances, at this interval.
	lastChances  = 4
	chanceLength = 200 * time.Millisecond
)

var errRestarted = errors.New("the server has been restarted")

// A watchdog finds out that a connection's server has been replaced. The new
// process cannot say so as TCP would: a stateless reset needs a key of the old one.
//
// Silence alone proves nothing, since the path may be slow or lossy. So the
// watchdog probes a silent address with a second handshake, from the same socket
// so as to take the same route, and ends the connection only if that is answered
// while the connection is not. Where nobody answers, QUIC's idle timeout decides.
type watchdog struct {
	path *path
	link *link
	conn *httpclient.RoundTripConn
}

// A respondent is who answered a probe.
type respondent uint8

const (
	nobody respondent = iota
	sameServer
	otherServer
	// unnamedServer is not Godwit, or refused the probe before it gave its name.
	unnamedServer
)

// run returns when the connection has closed.
func (w watchdog) run() {
	heard, heardAt := w.received(), time.Now()
	for w.sleep(watchInterval) {
		if count := w.received(); count != heard {
			heard, heardAt = count, time.Now()
			continue
		}
		if time.Since(heardAt) >= suspectSilence && w.orphaned(heard) {
			w.conn.Close(errRestarted)
			return
		}
	}
}

// orphaned reports whether the connection's server is gone and another is there.
// heard is the count of packets at which the connection fell silent.
func (w watchdog) orphaned(heard uint64) bool {
	who := w.probe()
	if who == nobody || who == sameServer || w.received() != heard {
		return false
	}
	if who == otherServer {
		w.conn.Retire(&stream.ConnError{Cause: errRestarted}) // New calls need not wait for the proof.
	}
	// After an outage, QUIC's own next try may be seconds away.
	sent := w.link.session.ConnectionStats().PacketsSent
	for range lastChances {
		w.nudge()
		w.sleep(chanceLength)
	}
	// A full congestion window holds back even the nudges.
	asked := w.link.session.ConnectionStats().PacketsSent > sent
	open := w.sleep(chanceLength + 2*w.roundTrip())
	return open && w.received() == heard && (asked || who == otherServer)
}

func (w watchdog) probe() respondent {
	ctx, cancel := context.WithTimeout(w.link.session.Context(), probeTime+4*w.roundTrip())
	defer cancel()
	probe, err := w.path.connect(ctx)
	if err != nil {
		failure, ok := errors.AsType[net.Error](err)
		_, unsendable := errors.AsType[*net.OpError](err)
		if ctx.Err() != nil || ok && failure.Timeout() || unsendable {
			return nobody
		}
		return unnamedServer
	}
	defer closeSession(probe.session, "")
	switch {
	case probe.instance() != w.link.instance():
		return otherServer
	case probe.instance() == 0:
		return unnamedServer
	default:
		return sameServer
	}
}

// nudge sends a packet that the server must acknowledge.
func (w watchdog) nudge() {
	padding, err := w.link.session.OpenUniStream()
	if err != nil {
		return // The caller sees that nothing was sent.
	}
	_ = padding.TryWriteAll(quicvarint.Append(nil, paddingStream)) // Closing it is enough.
	_ = padding.Close()
}

func (w watchdog) received() uint64 { return w.link.session.ConnectionStats().PacketsReceived }

func (w watchdog) roundTrip() time.Duration { return w.link.session.ConnectionStats().SmoothedRTT }

// sleep reports false if the connection closed meanwhile.
func (w watchdog) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-w.link.session.Context().Done():
		return false
	}
}
