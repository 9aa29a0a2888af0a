package webdiff_test

import (
	"net/http"
	"slices"
	"testing"

	"connectrpc.com/connect/v2"
)

// A story is one call as both of its ends saw it.
type story struct {
	Caller  callerView
	Handler handlerView
}

func TestServersShowBothEndsTheSame(t *testing.T) {
	onEveryWay(t, func(t *testing.T, p pair) {
		onEveryCall(t, p.stock.way, wires, func(t *testing.T, w wire, spec connect.Spec, sc scene) {
			compare(t, p, func(s *site) story {
				view, info := play(t, stockTransport(s, w, sc), spec, sc)
				seen := s.echo.take()
				if view.Code == succeeds && (seen.sent != info.ReceiveStats || seen.received != info.SendStats) {
					t.Errorf("the handler sent %v and received %v; its caller received %v and sent %v", seen.sent, seen.received, info.ReceiveStats, info.SendStats)
				}
				told := story{view, seen.view}
				told.dropServersOwnChoices()
				return told
			})
		})
	})
}

// dropServersOwnChoices removes what the protocols leave to each server.
func (s *story) dropServersOwnChoices() {
	header := s.Caller.Header
	for _, key := range []string{"Accept-Encoding", "Connect-Accept-Encoding", "Grpc-Accept-Encoding", "Content-Length"} {
		header.Del(key)
		s.Caller.Trailer.Del(key) // A head that has the status in it counts as trailers too.
	}
	// A cache keeps only the answers to GET, and only Godwit marks the others.
	if s.Caller.Method != http.MethodGet {
		header["Vary"] = slices.DeleteFunc(header["Vary"], func(name string) bool { return name == "Accept-Encoding" })
	}
	header["Vary"] = slices.Compact(header["Vary"]) // connect-go repeats itself after a failed Send.
	// net/http cannot send gRPC's Trailers-Only, whose fields a client shows twice.
	if s.Caller.Opened.Protocol == connect.ProtocolNameGRPC && header.Get("Grpc-Status") != "" {
		for key := range s.Caller.Trailer {
			header.Del(key)
		}
	}
	if s.Caller.NotModified {
		header.Del("Content-Type") // net/http sends it over HTTP/2 and not over HTTP/1.1.
	}
	if s.Caller.Code == connect.CodeResourceExhausted.String() {
		s.Caller.Message = "" // Each server has its own words for a limit.
		s.Caller.Trailer.Del("Grpc-Message")
	}
}
