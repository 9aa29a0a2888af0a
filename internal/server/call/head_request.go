package call

import (
	"net/http"

	"github.com/godwit/godwit/internal/stream"
)

// withoutBody returns a stream that sends only the head of a response, if the request is
// a HEAD. It lies below compression, so that the head describes the body that a GET would
// have had (RFC 9110, section 9.3.2).
func withoutBody(st stream.Server) stream.Server {
	if st.Request().Method != http.MethodHead {
		return st
	}
	return bodilessStream{st}
}

type bodilessStream struct{ stream.Server }

func (s bodilessStream) Send(b stream.Batch) error {
	b.Data.Free()
	return s.Server.Send(stream.Batch{Head: b.Head, End: b.End})
}
