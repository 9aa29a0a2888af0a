package soak

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
)

type kind uint64

const (
	unary kind = iota
	serverStream
	clientStream
	bidi
	kinds
)

var kindNames = [kinds]string{"unary", "server stream", "client stream", "bidi"}

// idKey is the metadata that names a call's plan, in each direction.
const idKey = "soak-id"

// A plan is everything that one call does. It follows from the id alone, so the
// client and the handler each know what the other must have sent.
type plan struct {
	id                uint64
	kind              kind
	requests, replies []piece
	gzip, fails       bool

	clientPause, serverPause time.Duration // before each message is read
	cancelAfter, timeout     time.Duration // zero for never
}

// A piece is one message. Its payload is a run of noise.
type piece struct {
	label    string
	from, to int
}

const maxPayload = 3 << 20

var noise = func() []byte {
	p := make([]byte, 2*maxPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p) // it cannot fail
	return p
}()

// newPlan takes the call's kind from the low bits of id.
func newPlan(id uint64) *plan {
	r := rand.New(rand.NewPCG(id, 0))
	p := &plan{id: id, kind: kind(id) % kinds, gzip: r.IntN(20) == 0, fails: r.IntN(20) == 0}
	p.requests = p.pieces(r, "request", p.kind == clientStream || p.kind == bidi)
	p.replies = p.pieces(r, "reply", p.kind == serverStream || p.kind == bidi)
	sometimes := func(longest time.Duration) time.Duration {
		if r.IntN(12) > 0 {
			return 0
		}
		// Spread over the powers of two, to land in every phase of a call.
		return 1 + time.Duration(r.Int64N(int64(longest>>r.IntN(8))))
	}
	p.clientPause, p.serverPause = sometimes(20*time.Millisecond), sometimes(20*time.Millisecond)
	p.cancelAfter, p.timeout = sometimes(50*time.Millisecond), sometimes(50*time.Millisecond)
	return p
}

func (p *plan) pieces(r *rand.Rand, direction string, streamed bool) []piece {
	count := 1
	if streamed {
		count = r.IntN(1 << r.IntN(6))
	}
	pieces := make([]piece, count)
	for i := range pieces {
		from := r.IntN(maxPayload)
		pieces[i] = piece{fmt.Sprintf("%s %d of call %d", direction, i, p.id), from, from + payloadSize(r)}
	}
	return pieces
}

func payloadSize(r *rand.Rand) int {
	switch n := r.IntN(1000); {
	case n < 2:
		return r.IntN(maxPayload)
	case n < 30:
		return r.IntN(300 << 10)
	case n < 200: // around the powers of two, where buffers, frames and windows end
		return 1<<(8+r.IntN(9)) - r.IntN(80)
	default:
		return r.IntN(200)
	}
}

func (p *plan) name() string { return strconv.FormatUint(p.id, 10) }

func (p *plan) String() string {
	return fmt.Sprintf("%s call %d (%d requests, %d replies, gzip %t, fails %t, cancel after %v, timeout %v)",
		kindNames[p.kind], p.id, len(p.requests), len(p.replies), p.gzip, p.fails, p.cancelAfter, p.timeout)
}

// outcome is what the handler returns if nothing interrupts it.
func (p *plan) outcome() error {
	if p.fails {
		return status.Error(codes.FailedPrecondition, "call "+p.name()+" fails as planned")
	}
	return nil
}

func (p piece) message() *echopb.Message {
	return &echopb.Message{Text: p.label, Payload: noise[p.from:p.to:p.to]}
}

// verify compares what arrived with the start of what was planned, or if whole
// with all of it. Callers wait until the call's end to use it, so that it also
// catches a buffer which was reused while its message was still held.
func verify(got []*echopb.Message, want []piece, whole bool) error {
	if len(got) > len(want) || whole && len(got) < len(want) {
		return fmt.Errorf("got %d messages, want %d", len(got), len(want))
	}
	for i, m := range got {
		if w := want[i].message(); m.GetText() != w.GetText() || !bytes.Equal(m.GetPayload(), w.GetPayload()) {
			return fmt.Errorf("got %.60q with %d bytes (%.16x), want %q with %d (%.16x)",
				m.GetText(), len(m.GetPayload()), m.GetPayload(), w.GetText(), len(w.GetPayload()), w.GetPayload())
		}
	}
	return nil
}
