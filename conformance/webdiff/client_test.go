package webdiff_test

import (
	"testing"

	"connectrpc.com/connect/v2"

	"github.com/godwit/godwit"
)

func TestClientsShowTheirCallersTheSame(t *testing.T) {
	for _, w := range ways {
		if w.mounted {
			continue
		}
		t.Run(w.name, func(t *testing.T) {
			s := newStockSite(t, w)
			spoken := wires
			if w.httpMajor == 1 {
				spoken = wires[:2] // Godwit's client has no gRPC over HTTP/1.1.
			}
			conns := map[godwit.Protocol]*godwit.ClientConn{}
			for _, wire := range spoken {
				conns[wire.godwit] = dialGodwit(t, s, "localhost", wire.godwit)
			}
			onEveryCall(t, w, spoken, func(t *testing.T, wire wire, spec connect.Spec, sc scene) {
				sc.takesGzip = true // Godwit's client always does.
				tell := func(transport connect.Transport) story {
					view, _ := play(t, transport, spec, sc)
					told := story{view, s.echo.take().view}
					told.dropClientsOwnChoices()
					return told
				}
				wantSame(t, tell(stockTransport(s, wire, sc)), tell(adaptedTransport(conns[wire.godwit], sc)))
			})
		})
	}
}

// dropClientsOwnChoices removes what the protocols leave to each client.
func (s *story) dropClientsOwnChoices() {
	s.Handler.AtStart.PeerAddr, s.Handler.AtEnd.PeerAddr = "", ""
	if s.Caller.NotModified {
		s.Caller.AtEnd.ResponseEncoding = "" // There is no body, and Godwit calls that identity.
	}
	for _, key := range []string{"Accept-Encoding", "Connect-Accept-Encoding", "Grpc-Accept-Encoding", "Content-Length", "X-Grpc-Web", "X-User-Agent"} {
		s.Handler.Header.Del(key)
	}
}
