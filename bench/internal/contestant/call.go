package contestant

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

var (
	address     = flag.String("address", "", "server to call; with none, one runs in this process")
	method      = flag.String("call", "godwit.echo.v1.Echo/Unary", "method to call, or godwit.echo.v1.Echo/Bidi, flex.FlexService/NormalRPC, shop.v1.Orders/List or rest")
	requestFile = flag.String("request", "", "file holding the request in binary protobuf; with none it is empty")
	connections = flag.Int("connections", 1, "connections")
	concurrency = flag.Int("concurrency", 1, "callers, dealt to the connections in turn")
	warmup      = flag.Duration("warmup", 200*time.Millisecond, "time to run before counting")
	duration    = flag.Duration("duration", time.Second, "time to count for")
	idle        = flag.Bool("idle", false, "make one call per caller, then hold the connections open")
	redial      = flag.Bool("redial", false, "open a new connection for every call")
	latency     = flag.Duration("latency", 0, "round-trip time to add to the path")
)

// minWaves is how many calls per caller a window holds at least. The calls in
// flight at its edges would otherwise outweigh those inside it.
const minWaves = 3

// call runs the closed loop and prints the result that `godwit compare` reads.
func call(stack Stack) error {
	invoke, size, err := newInvoker(*method, *requestFile)
	if err != nil {
		return err
	}
	count := *connections
	if !stack.Multiplexes() {
		count = *concurrency
	}
	if err := checkMachine(count, *concurrency, size); err != nil {
		return err
	}
	dial, err := dialer(stack)
	if err != nil {
		return err
	}
	if *redial {
		invoke = redialing(invoke, dial)
	}

	tally := newTally()
	if *idle {
		tally.start()
	}
	clients := make([]Client, count)
	begin := make(chan struct{})
	var connected sync.WaitGroup
	// Connecting a few at a time keeps thousands of clients from overflowing
	// the listen queue, and the load starts only when all of them are up.
	connecting := make(chan struct{}, 256)
	for caller := range *concurrency {
		if caller < count {
			clients[caller], err = dial()
			if err != nil {
				return err
			}
			connected.Add(1)
			connecting <- struct{}{}
		}
		go func() {
			client := clients[caller%count]
			if caller < count {
				tally.record(0, firstCall(invoke, client))
				<-connecting
				connected.Done()
			}
			<-begin
			loop(invoke, client, tally)
		}()
	}
	connected.Wait()
	if !*idle {
		close(begin)
		tally.await(*warmup, *concurrency)
		tally.start()
		tally.await(*duration, minWaves**concurrency)
	} else {
		time.Sleep(*duration)
	}
	// The callers end with the process; draining them would only use up time.
	measured := tally.stop()
	awaitReadings()
	return json.NewEncoder(os.Stdout).Encode(measured)
}

func firstCall(invoke invoker, client Client) error {
	err := invoke(context.Background(), client, true)
	if err == nil && client.Check != nil {
		return client.Check()
	}
	return err
}

// awaitReadings keeps the process as it is until `godwit compare` has read its
// counters and closed the pipe.
func awaitReadings() {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the wait just as well
	}
}

func loop(invoke invoker, client Client, tally *tally) {
	for {
		start := time.Now()
		err := invoke(context.Background(), client, false)
		if !tally.record(time.Since(start), err) {
			return
		}
	}
}

// dialer also starts the server in this process when there is none to call.
func dialer(stack Stack) (func() (Client, error), error) {
	target := *address
	if target == "" {
		listener, setup, err := listen()
		if err != nil {
			return nil, err
		}
		target = listener.Addr().String()
		go func() {
			fmt.Fprintln(os.Stderr, stack.Serve(listener, setup))
			os.Exit(1)
		}()
	}
	if *latency > 0 {
		var err error
		target, err = startRelay(target, *latency)
		if err != nil {
			return nil, err
		}
	}
	config := clientTLS()
	return func() (Client, error) { return stack.Dial(target, config) }, nil
}

// clientTLS returns nil for plaintext.
func clientTLS() *tls.Config {
	if !*useTLS {
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true} // the server's certificate is a throwaway
}
