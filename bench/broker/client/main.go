// Command client is the broker suite's load: a gRPC client of the proxy, or with
// no --address, a stock AMQP client of the broker itself. All workers share one
// connection.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
)

// pipelineDepth is how many messages the publish scenario keeps unconfirmed,
// over all its workers.
const pipelineDepth = 1000

var (
	scenario = flag.String("scenario", "", "connect, check, heartbeat, publish-one or publish")
	onGodwit = flag.Bool("godwit", false, "call the proxy with Godwit's client in place of grpc-go's")
)

// A publisher opens one worker's way of sending a message. Calling confirm
// waits for the oldest message that is unconfirmed.
type publisher func(depth int) (send, confirm func() error, err error)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	address, workers := contestant.Target()
	var node *broker
	if *scenario != "check" && *scenario != "heartbeat" {
		node, err = openBroker()
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, node.close()) }()
	}
	var proxy *proxyClient
	if address != "" {
		proxy, err = dialProxy(address, node)
		if err != nil {
			return err
		}
	}

	depth := 1
	var callers []func(contestant.Recorder)
	for range workers {
		var caller func(contestant.Recorder)
		switch name := *scenario; {
		case name == "publish":
			depth = max(pipelineDepth/workers, 1)
			open := publisher(node.pipeline)
			if proxy != nil {
				open = proxy.pipeline
			}
			caller, err = pipelined(open, depth)
		case name == "publish-one" && proxy == nil:
			caller = serial(node.publishOne)
		case proxy == nil:
			err = fmt.Errorf("--scenario %q needs --address", name)
		case name == "publish-one":
			caller = serial(proxy.publishOne)
		case name == "connect":
			caller = serial(proxy.connect)
		case name == "check":
			caller = serial(proxy.check)
		case name == "heartbeat":
			var beat func() error
			beat, err = proxy.heartbeat()
			caller = serial(beat)
		default:
			err = fmt.Errorf("unknown --scenario %q", name)
		}
		if err != nil {
			return err
		}
		callers = append(callers, caller)
	}
	return contestant.Measure(callers, workers*depth)
}

func serial(call func() error) func(contestant.Recorder) {
	return func(record contestant.Recorder) {
		for more := true; more; {
			start := time.Now()
			err := call()
			more = record(time.Since(start), err)
		}
	}
}

// pipelined keeps depth messages unconfirmed, and times each from its send.
func pipelined(open publisher, depth int) (func(contestant.Recorder), error) {
	send, confirm, err := open(depth)
	type attempt struct {
		start time.Time
		err   error
	}
	return func(record contestant.Recorder) {
		slots, sent := make(chan struct{}, depth), make(chan attempt, depth)
		go func() {
			for { // until the process ends
				slots <- struct{}{}
				start := time.Now()
				sent <- attempt{start, send()}
			}
		}()
		for a := range sent {
			if a.err == nil {
				a.err = confirm()
			}
			if !record(time.Since(a.start), a.err) {
				return
			}
			<-slots
		}
	}, err
}
