// Command replay is the load generator of the realistic rows. Like h2load, it
// writes HTTP/2 frames itself, so that it is cheap and owes nothing to any
// contestant's client. Unlike h2load, it sends a corpus of requests in turn,
// varies its headers, and checks the status and size of every reply.
//
// It takes the contestants' --address, --call, --request, --connections,
// --concurrency, --tls, --warmup and --duration. With --production it sends a
// token, common metadata, and a deadline and request id that change with every call.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
)

var compression = flag.String("compression", "", "ask for replies in this encoding, and fail on plain ones: gzip")

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	load := contestant.Flags()
	if load.Connections < 1 || load.Concurrency < 1 || load.Concurrency%load.Connections != 0 {
		return fmt.Errorf("--concurrency %d is not a multiple of --connections %d", load.Concurrency, load.Connections)
	}
	work, err := newWorkload(load.Method, load.RequestFile)
	if err != nil {
		return err
	}
	if err := verify(load, work); err != nil {
		return fmt.Errorf("checking the replies: %w", err)
	}
	var callers []func(contestant.Recorder)
	for i := range load.Connections {
		c, err := dial(load, work, i)
		if err != nil {
			return err
		}
		callers = append(callers, func(record contestant.Recorder) {
			if err := c.run(load.Concurrency/load.Connections, record); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
		})
	}
	return contestant.Measure(callers, load.Concurrency)
}
