package contestant

import (
	"crypto/tls"
	"encoding/json"
	"os"
	"time"
)

// A Recorder counts one finished call, and reports whether to make another.
type Recorder func(latency time.Duration, err error) bool

// Target returns the --address and --concurrency flags, for a client of some
// other service than the echo.
func Target() (server string, callers int) { return *address, *concurrency }

// A Load is what the flags of `call` ask for.
type Load struct {
	Address, Method, RequestFile string
	Connections, Concurrency     int
	TLS                          *tls.Config // nil for plaintext
}

// Flags returns the load, for a generator that makes its own connections.
func Flags() Load {
	return Load{
		Address: *address, Method: *method, RequestFile: *requestFile,
		Connections: *connections, Concurrency: *concurrency, TLS: clientTLS(),
	}
}

// Measure runs such a client's callers through --warmup and --duration, and
// prints the result that `godwit compare` reads. At most inFlight calls are
// unanswered at once.
func Measure(callers []func(Recorder), inFlight int) error {
	tally := newTally()
	for _, caller := range callers {
		go caller(tally.record)
	}
	tally.await(*warmup, inFlight)
	tally.start()
	tally.await(*duration, minWaves*inFlight)
	measured := tally.stop()
	awaitReadings()
	return json.NewEncoder(os.Stdout).Encode(measured)
}
