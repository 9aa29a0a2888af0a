package stream

import (
	"io"

	"github.com/godwit/godwit/internal/buffer"
)

// RecvFrom is a Receiver's Recv on an io.Reader.
func RecvFrom(r io.Reader, held *buffer.Buf, want int) (*buffer.Buf, error) {
	const minRead, firstRead = 512, 32 << 10
	for held.Len() < want {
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
		n, err := r.Read(held.Spare())
		held.Extend(n)
		if err != nil {
			return held, err
		}
	}
	return held, nil
}
