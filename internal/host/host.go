// Package host joins a godwit.Server to what has a package of its own, with no public
// API between them. HTTP/3 obeys the server's limits and takes part in its stops, and
// REST becomes one of its protocols. The package knows neither the server nor those.
package host

import (
	"context"
	"net/http"
	"time"

	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/protocol"
)

// Of returns the Host of a *godwit.Server. Package godwit sets it as it starts,
// and the argument is an http.Handler because that package imports this one.
var Of func(server http.Handler) Host

// RESTOption returns a godwit.ServerOption that adds the protocol which newREST makes.
// Package godwit sets it as it starts.
var RESTOption func(newREST func(protocol.Host) protocol.Routed) any

// A Host is a server as an outside transport sees it.
type Host struct {
	Limits Limits
	// Start comes before the transport serves. Its error says why the server cannot.
	Start func() error
	// Stopped is closed once the server has stopped.
	Stopped <-chan struct{}
	// Enrol makes the server's stops cover a connection. It reports false if a
	// stop has begun.
	Enrol func(Guest) (Enrolment, bool)
	// Tag marks the context of an enrolled connection. A stop waits for that
	// connection, so its requests are still served after the stop has begun.
	Tag func(context.Context) context.Context
	// Activity is turned on by a debug page.
	Activity *activity.Switch
}

// Limits are a server's settings for each connection. A zero duration turns its
// timer off, and a zero window was not set by an option.
type Limits struct {
	MaxStreams, MaxHeaderListSize int
	StreamWindow, ConnWindow      int
	// CountsBytes says that the server has a limit on buffered bytes.
	CountsBytes bool

	ConnectionTimeout               time.Duration
	MaxIdle, MaxAge, MaxAgeGrace    time.Duration
	KeepaliveTime, KeepaliveTimeout time.Duration
}

// A Guest is an outside transport's connection, which a stop can end. Neither method waits for the peer.
type Guest interface {
	// Drain ends the connection when its calls have ended.
	Drain()
	// Abort closes it now.
	Abort(cause error)
}

// An Enrolment is a connection's place in its server.
type Enrolment interface {
	// Leave says that the connection has closed, and returns after done is closed,
	// which says that its handlers have returned. Only some stops wait for those.
	Leave(done <-chan struct{})
}
