// Package contestant owns what the benchmark binaries share: their command
// line, their handlers and their closed-loop client. It links no RPC stack, so
// each binary holds one stack and nothing else differs between them.
package contestant

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
)

// Stack is one RPC implementation's server and client.
type Stack struct {
	// Serve answers calls on the listener until the process ends.
	Serve func(net.Listener, Setup) error
	// Dial returns a client with a connection of its own. The TLS
	// configuration is nil for plaintext.
	Dial func(address string, config *tls.Config) (Client, error)
	// Multiplexes reports whether a connection can carry concurrent calls.
	// Where it cannot, every caller gets its own connection.
	Multiplexes func() bool
}

// Setup is what a server is asked to run.
type Setup struct {
	Service Service
	TLS     *tls.Config // nil for plaintext
}

// Client is one connection's generated stubs.
type Client struct {
	Echo func(context.Context, *pb.Message) (*pb.Message, error)
	Flex func(context.Context, *pb.FlexRequest) (*pb.FlexReply, error)
	Bidi func(context.Context) (Stream, error) // nil where no suite needs it
	// List fetches and checks a page of the corpus. It is nil where no suite needs it.
	List func(context.Context) error
	// REST makes and checks one call of the REST rows. Only their generator has it.
	REST  func(context.Context) error
	Close func() error
	// Check, if not nil, is asked after the first call whether the connection
	// is of the kind that was to be measured.
	Check func() error
}

// Stream is the client's end of a call of Bidi.
type Stream interface {
	Send(*pb.Message) error
	Recv() (*pb.Message, error)
}

// exitNotRun tells `godwit compare` that the machine is too small for a scenario.
const exitNotRun = 77

var errTooLarge = errors.New("beyond this machine")

var (
	listenAddress = flag.String("listen", "127.0.0.1:0", "address to serve on")
	pprofAddress  = flag.String("pprof", "", "address for /debug/pprof and /debug/vars")
	useTLS        = flag.Bool("tls", false, "use TLS, with a throwaway certificate")
	blockEvery    = flag.Uint64("block-every", 0, "make every Nth unary handler sleep for 50 ms")
	extraWork     = flag.Bool("extra-work", false, "make every unary handler hash 16 KiB")
	collect       = flag.Bool("collect", false, "keep collecting garbage and returning memory, to show what idle connections hold")
)

// Main runs the command line `NAME serve|call [flags]` on a stack. A stack
// declares flags of its own with the flag package.
func Main(stack Stack) {
	err := run(stack)
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, err)
	if errors.Is(err, errTooLarge) {
		os.Exit(exitNotRun)
	}
	os.Exit(1)
}

func run(stack Stack) error {
	if len(os.Args) < 2 || os.Args[1] != "serve" && os.Args[1] != "call" {
		return fmt.Errorf("usage: %s serve|call [flags]", os.Args[0])
	}
	if err := flag.CommandLine.Parse(os.Args[2:]); err != nil {
		return err
	}
	if *pprofAddress != "" {
		if err := serveProfiles(*pprofAddress); err != nil {
			return err
		}
	}
	if os.Args[1] == "call" && stack.Dial == nil || stack.Serve == nil && (os.Args[1] == "serve" || *address == "") {
		return errors.New("this program is only a server, or only a client")
	}
	if os.Args[1] == "call" {
		return call(stack)
	}
	listener, setup, err := listen()
	if err != nil {
		return err
	}
	if *collect {
		go keepCollecting()
	}
	fmt.Println(listener.Addr())
	return stack.Serve(listener, setup)
}

// keepCollecting does in a second what the runtime does to an idle process in
// some minutes: it frees garbage, shrinks stacks and returns the pages.
func keepCollecting() {
	for range time.Tick(200 * time.Millisecond) {
		debug.FreeOSMemory()
	}
}

func listen() (net.Listener, Setup, error) {
	setup := Setup{Service: Service{blockEvery: *blockEvery, extraWork: *extraWork, calls: new(atomic.Uint64)}}
	if *useTLS {
		certificate, err := throwawayCertificate()
		if err != nil {
			return nil, setup, err
		}
		setup.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	listener, err := net.Listen("tcp", *listenAddress)
	return listener, setup, err
}
