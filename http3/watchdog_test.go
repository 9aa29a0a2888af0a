package http3_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// These tests spend their time waiting, so their cases run side by side however few
// cores there are.
func runTogether(t *testing.T, cases map[string]func(*testing.T)) {
	t.Parallel()
	var running []<-chan struct{}
	for name, test := range cases {
		running = append(running, background(func() { t.Run(name, test) }))
	}
	for _, done := range running {
		<-done
	}
}

// serverKinds start a server, and return its address.
var serverKinds = map[string]func(*testing.T, *testcert.Identity) string{
	"Godwit": func(t *testing.T, id *testcert.Identity) string { return startAs(t, id).address },
	"quic-go": func(t *testing.T, id *testcert.Identity) string {
		_, address := startPlain(t, id)
		return address
	},
}

func TestClientFindsARestartedServer(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for kind, startServer := range serverKinds {
		for name, c := range map[string]struct {
			down     time.Duration
			sameKeys bool
		}{
			"at once":                  {0, true},
			"with another certificate": {0, false},
			"after a pause":            {4 * time.Second, true},
		} {
			cases[kind+" "+name] = func(t *testing.T) {
				before, after := testcert.New(t), testcert.New(t)
				before.Pool.AddCert(after.Certificate.Leaf)
				if c.sameKeys {
					after = before
				}
				path := newRelay(t, startServer(t, before))
				client := echopb.NewEchoClient((&fixture{id: before}).connectTo(t, path.address))
				quiet := openBidi(t.Context(), t, client)

				path.cut.Store(true)
				time.Sleep(c.down)
				path.leadTo(t, startServer(t, after))
				path.cut.Store(false)
				restarted := time.Now()

				if _, err := quiet.Recv(); status.Code(err) != codes.Unavailable {
					t.Errorf("a stream of the old server ended with %v", err)
				}
				if err := callUnary(patient(t), client); err != nil {
					t.Errorf("a call to the new server: %v", err)
				}
				took := time.Since(restarted)
				t.Log("it took", took)
				if took > 5*time.Second {
					t.Errorf("it took %v, want at most five seconds", took)
				}
			}
		}
	}
	runTogether(t, cases)
}

func TestTroubleOnThePathCutsNoConnection(t *testing.T) {
	cases := map[string]func(*testing.T){}
	for kind, startServer := range serverKinds {
		for name, trouble := range map[string]func(*relay){
			"an outage": func(path *relay) {
				path.cut.Store(true)
				time.Sleep(4500 * time.Millisecond)
				path.cut.Store(false)
			},
			"a sudden delay": func(path *relay) {
				path.delay.Store(int64(2 * time.Second))
				time.Sleep(4500 * time.Millisecond)
				path.delay.Store(0)
			},
		} {
			cases[kind+" after "+name] = func(t *testing.T) {
				id := testcert.New(t)
				path := newRelay(t, startServer(t, id))
				conn := (&fixture{id: id}).connectTo(t, path.address)
				bidi := openBidi(t.Context(), t, echopb.NewEchoClient(conn))
				trouble(path)
				time.Sleep(3 * time.Second) // This is long enough for a probe and its verdict.
				roundTrip(t, bidi)
				if err := callUnary(patient(t), echopb.NewEchoClient(conn)); err != nil || conn.Snapshot().TotalConnections != 1 {
					t.Errorf("got %v on connection %d, want success on the first", err, conn.Snapshot().TotalConnections)
				}
			}
		}
	}
	runTogether(t, cases)
}
