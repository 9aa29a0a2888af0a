package adopt

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"
)

// A ServerEngine serves the connections of a stock server's listeners. Drain and
// Abort are called under the stock server's lock.
type ServerEngine interface {
	// Drain begins a graceful stop.
	Drain()
	// Abort closes every connection, and returns once they are closed.
	Abort()
	// Wait follows either, and returns once every handler has.
	Wait()
}

// Bind makes the stock server's stops stop an engine too. If it is bound already,
// Bind returns the engine that it has. Once a stop has begun, the error is
// grpc.ErrServerStopped.
func Bind[E ServerEngine](s *Server, engine E) (E, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *s.listeners == nil {
		return engine, grpc.ErrServerStopped
	}
	if bound := s.conns.MapIndex(tetherKey); bound.IsValid() {
		t, _ := bound.MapKeys()[0].Interface().(*tether)
		engine, _ = t.engine.(E)
		return engine, nil
	}
	var ours transport = &tether{server: s, engine: engine}
	set := reflect.MakeMap(s.conns.Type().Elem())
	set.SetMapIndex(reflect.NewAt(set.Type().Key(), unsafe.Pointer(&ours)).Elem(), reflect.ValueOf(true))
	s.conns.SetMapIndex(tetherKey, set)
	s.handlers.Add(1)
	return engine, nil
}

// tetherKey stands where the stock server expects a listener's address.
var tetherKey = reflect.ValueOf("Godwit's engine")

// A transport has the methods of grpc-go's internal ServerTransport, so a value of
// one interface is laid out as a value of the other. No type outside grpc-go can
// implement that one, since HandleStreams names an internal type. The stock server
// calls only Close and Drain of the transports in its table.
type transport interface {
	Close(error)
	Drain(string)
	HandleStreams(context.Context, func(unsafe.Pointer))
	Peer() *peer.Peer
}

// holdsTransports reports whether a type is a table, by address, of sets of
// interfaces with the methods of transport.
func holdsTransports(table reflect.Type) bool {
	if table.Kind() != reflect.Map || table.Key() != reflect.TypeFor[string]() {
		return false
	}
	set := table.Elem()
	if set.Kind() != reflect.Map || set.Elem() != reflect.TypeFor[bool]() {
		return false
	}
	theirs, ours := set.Key(), reflect.TypeFor[transport]()
	if theirs.Kind() != reflect.Interface || theirs.NumMethod() != ours.NumMethod() {
		return false
	}
	for i := range ours.NumMethod() {
		got, want := theirs.Method(i), ours.Method(i)
		if got.Name != want.Name || got.Type != want.Type && want.Name != "HandleStreams" {
			return false
		}
	}
	return true
}

// A tether is the whole engine as one of the stock server's connections, with one
// running handler. A stop drains or closes it, waits for it to leave the table
// and, if it is graceful, waits for that handler.
type tether struct {
	server  *Server
	engine  ServerEngine
	waiting sync.Once
}

func (*tether) HandleStreams(context.Context, func(unsafe.Pointer)) {}

func (*tether) Peer() *peer.Peer { return new(peer.Peer) }

// Drain leaves the tether in the table until every handler has returned. The stock
// server gives up its lock while it waits for the table, but before version 1.85
// it keeps the lock while it waits for handlers, and Stop could then not begin.
func (t *tether) Drain(string) {
	t.engine.Drain()
	t.waiting.Do(func() { go t.release() })
}

// Close wakes no GracefulStop, which could take the lock and keep it from the next Stop.
func (t *tether) Close(error) {
	t.engine.Abort()
	t.leaveLocked()
	t.waiting.Do(func() { go t.release() })
}

func (t *tether) release() {
	t.engine.Wait()
	s := t.server
	s.handlers.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	t.leaveLocked()
	s.changed.Broadcast()
}

func (t *tether) leaveLocked() { t.server.conns.SetMapIndex(tetherKey, reflect.Value{}) }

// checkStops tries both stops on a server of its own, since the right fields do
// not prove that grpc-go still uses them as it did.
var checkStops = sync.OnceValue(func() error {
	graceful, hard := tryStop((*grpc.Server).GracefulStop), tryStop((*grpc.Server).Stop)
	if graceful != "Drain" || hard != "Abort" {
		return fmt.Errorf("%w: GracefulStop asked the engine for %s, and Stop for %s", ErrLayout, graceful, hard)
	}
	return nil
})

// stopPatience bounds a trial stop, which has nothing to wait for.
const stopPatience = 10 * time.Second

// tryStop returns which method of its engine a stop called.
func tryStop(stop func(*grpc.Server)) string {
	const nothing = "nothing"
	stock := grpc.NewServer()
	s, _ := surveyServer(stock)
	if s == nil {
		stock.Stop()
		return nothing
	}
	calls := make(stopSpy, 2)
	if _, err := Bind(s, calls); err != nil {
		return nothing
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(stock)
	}()
	select {
	case <-stopped:
	case <-time.After(stopPatience):
	}
	if len(calls) != 1 {
		return nothing
	}
	return <-calls
}

type stopSpy chan string

func (s stopSpy) Drain() { s <- "Drain" }
func (s stopSpy) Abort() { s <- "Abort" }
func (stopSpy) Wait()    {}
