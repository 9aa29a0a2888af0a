package godwit

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"weak"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/grpclogger"
	"github.com/godwit/godwit/internal/server"
)

// Serve is s.Serve(l) on Godwit's engine. It serves the services of s with the
// options and defaults of s, and the Stop and GracefulStop of s work as before. It
// may be called for any number of listeners, and closes l when it returns.
//
// The options add to those of s, for this listener alone, and their interceptors
// run inside those of s. One that contradicts an option of s is an error that names
// both. With no options, Serve uses the Server of an earlier [Adopt], if any.
//
// If s needs something that the engine lacks, Serve logs one warning and calls
// s.Serve; [CheckServer] finds this out beforehand. If Serve was given any option
// but [Logger] and [CrashOnPanic], it returns the cause as an error instead, since
// grpc-go could not honour that option.
func Serve(s *grpc.Server, l net.Listener, opts ...ServerOption) error {
	stock, err := adopt.ReadServer(s)
	if err != nil && !slices.ContainsFunc(opts, needsEngine) {
		warnOnce(s, opts, err)
		return s.Serve(l)
	}
	if err != nil {
		_ = l.Close() // It was never used.
		return fmt.Errorf("godwit: the options of Serve need Godwit's engine, but %w", err)
	}
	adopted, err := adoptServer(stock, opts, false)
	if err != nil {
		_ = l.Close() // It was never used.
		return err
	}
	return adopted.Serve(l)
}

// Adopt returns the Server that [Serve] would use, for snapshots, HTTP/3, ServeHTTP
// and in-process clients. Stopping either server stops both. Services may be
// registered with either server until one of them begins to serve.
//
// Each call with options gives another Server for the same services, with limits of
// its own. Adopt never leaves the work to grpc-go: it returns the cause instead.
// Once s has been stopped, the error is [grpc.ErrServerStopped].
func Adopt(s *grpc.Server, opts ...ServerOption) (*Server, error) {
	stock, err := adopt.ReadServer(s)
	if err != nil {
		return nil, fmt.Errorf("godwit: %w", err)
	}
	return adoptServer(stock, opts, true)
}

// CheckServer returns nil if [Serve] runs s on Godwit's engine, and otherwise why
// it leaves the work to grpc-go. It changes nothing.
func CheckServer(s *grpc.Server) error {
	if _, err := adopt.ReadServer(s); err != nil {
		return fmt.Errorf("godwit: %w", err)
	}
	return nil
}

func needsEngine(option ServerOption) bool {
	if joined, ok := option.(joinedOptions); ok {
		return slices.ContainsFunc(joined, needsEngine)
	}
	_, anyEngine := option.(anyEngineOption)
	return option != nil && !anyEngine
}

func doesSomething(option ServerOption) bool {
	if joined, ok := option.(joinedOptions); ok {
		return slices.ContainsFunc(joined, doesSomething)
	}
	return option != nil
}

// warned holds a weak pointer to each server that has been left to grpc-go.
var warned sync.Map

func warnOnce(s *grpc.Server, opts []ServerOption, cause error) {
	key := weak.Make(s)
	if _, already := warned.LoadOrStore(key, struct{}{}); already {
		return
	}
	runtime.AddCleanup(s, func(key weak.Pointer[grpc.Server]) { warned.Delete(key) }, key)
	var o serverOptions
	o.apply(opts)
	cmp.Or(o.Call.Logger, grpclogger.New()).Warn("godwit: serving with grpc-go's own engine", "cause", cause)
}

// A stockEngine is all that Godwit runs for one *grpc.Server.
type stockEngine struct {
	*server.Roster

	usualMu sync.Mutex
	usual   *Server // serves the calls of Serve and Adopt that have no options
}

func (e *stockEngine) Wait() { e.AwaitHandlers(context.Background()) }

// adoptServer returns a Server for stock with opts. With keep, it may become the usual one.
func adoptServer(stock *adopt.Server, opts []ServerOption, keep bool) (*Server, error) {
	o, err := joinOptions(stock, opts)
	if err != nil {
		return nil, err
	}
	engine, err := adopt.Bind(stock, &stockEngine{Roster: server.NewRoster()})
	if err != nil {
		return nil, err
	}
	plain := !slices.ContainsFunc(opts, doesSomething)
	engine.usualMu.Lock()
	defer engine.usualMu.Unlock()
	if plain && engine.usual != nil {
		return engine.usual, nil
	}
	s := &Server{server.New(o.Config, engine.Roster, stock)}
	if engine.usual == nil && (plain || keep) {
		engine.usual = s
	}
	return s, nil
}
