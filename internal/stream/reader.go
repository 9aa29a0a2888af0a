package stream

import (
	"io"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
)

// RecvFrom is a Receiver's Recv on an io.Reader.
func RecvFrom(r io.Reader, held *buffer.Buf, want int) (*buffer.Buf, error) {
	return RecvCounted(nil, r, held, want)
}

// RecvCounted is RecvFrom for a server's stream, whose account may be nil.
func RecvCounted(account *quota.Account, r io.Reader, held *buffer.Buf, want int) (*buffer.Buf, error) {
	held, err := fill(account, r, held, want)
	account.Reading(held.Len())
	return held, err
}

func fill(account *quota.Account, r io.Reader, held *buffer.Buf, want int) (*buffer.Buf, error) {
	for held.Len() < want {
		if account.RefusesMore(held.Len()) {
			held.Free()
			return nil, ErrOverloaded
		}
		held = makeRoom(held, want)
		account.Reading(reserved(held, want))
		n, err := r.Read(held.Spare())
		held.Extend(n)
		if err != nil {
			return held, err
		}
	}
	return held, nil
}

// reserved returns the memory that a message has taken, once any of it has come.
func reserved(held *buffer.Buf, want int) int {
	if held.Len() == 0 {
		return 0
	}
	return min(held.Footprint(), want)
}

// makeRoom returns held, which may be nil, with room for the next read. The buffer grows
// with the bytes that arrive, not with those announced: it doubles until a quarter of
// them is there.
func makeRoom(held *buffer.Buf, want int) *buffer.Buf {
	const minRead, firstRead = 512, 32 << 10
	missing := want - held.Len()
	switch {
	case held == nil:
		return buffer.Get(max(minRead, min(missing, firstRead)))
	case len(held.Spare()) >= min(minRead, missing):
	case want >= buffer.MinFitted && missing <= 3*held.Len()+4*minRead:
		return buffer.Fit(held, want)
	default:
		held.Reserve(max(minRead, min(missing, firstRead)))
	}
	return held
}
