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
	account.Handed(held.Len(), 0)
	return held, err
}

func fill(account *quota.Account, r io.Reader, held *buffer.Buf, want int) (*buffer.Buf, error) {
	const minRead, firstRead = 512, 32 << 10
	for held.Len() < want {
		if account.RefusesMore(held.Len()) {
			held.Free()
			return nil, ErrOverloaded
		}
		// The buffer grows with the bytes that arrive, not with those announced.
		room := max(minRead, min(want-held.Len(), max(firstRead, 3*held.Len())))
		switch {
		case held == nil:
			held = buffer.Get(room)
		case len(held.Spare()) >= min(minRead, want-held.Len()):
		case want >= buffer.MinFitted && held.Len()+room+buffer.Slack >= want:
			held = buffer.Fit(held, want)
		default:
			held.Reserve(room)
		}
		account.Handed(max(held.Len(), min(held.Footprint(), want)), 0)
		n, err := r.Read(held.Spare())
		held.Extend(n)
		if err != nil {
			return held, err
		}
	}
	return held, nil
}
