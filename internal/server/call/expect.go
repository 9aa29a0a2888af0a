package call

import (
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

var continueHead = &stream.Head{Status: http.StatusContinue}

// withContinue returns a stream that asks for the request's body, if the client
// waits to be asked (RFC 9110, section 10.1.1). gRPC's calls do not pass through
// it: there, "expect" is only metadata, as it is to grpc-go.
func withContinue(st stream.Server) stream.Server {
	if !expectsContinue(st.Request()) {
		return st
	}
	if _, answeredBelow := st.(stream.Parsed); answeredBelow {
		return st
	}
	return &expectingStream{Server: st, owed: true}
}

func expectsContinue(head *stream.Head) bool {
	for _, f := range head.Fields {
		if f.Name == "expect" && httpguts.HeaderValuesContainsToken([]string{f.Value}, "100-continue") {
			return true
		}
	}
	return false
}

// An expectingStream sends 100 Continue once, when its call first needs the body.
// A call that is refused before that spares the client its upload.
type expectingStream struct {
	stream.Server

	mu   sync.Mutex // held while the 100 is sent, so that the final head follows it
	owed bool
}

func (s *expectingStream) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	s.settle(true)
	return s.Server.Recv(held, want)
}

func (s *expectingStream) Send(b stream.Batch) error {
	// No 100 may follow the final head. A call that goes on after its head may
	// still read, so this is its last chance to ask.
	if b.Head != nil {
		s.settle(!b.End)
	}
	return s.Server.Send(b)
}

// settle sends the 100 if it is owed and the body is wanted. Either way none is sent later.
func (s *expectingStream) settle(bodyWanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owed && bodyWanted {
		_ = s.Server.Send(stream.Batch{Head: continueHead}) // The next use of a lost stream reports it.
	}
	s.owed = false
}
