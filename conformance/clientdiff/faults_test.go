package clientdiff_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/test/faultyserver"
)

// stockCodes are the faults to which grpc-go gives another code than the Connect
// conformance suite demands. A native client follows the suite.
var stockCodes = map[string]codes.Code{
	"no reply":                codes.Internal,
	"no reply, trailers only": codes.Internal,
	"two replies":             codes.Internal,
}

func TestFaults(t *testing.T) {
	for _, fault := range faultyserver.Faults() {
		t.Run(fault.Name, func(t *testing.T) {
			compare(t, func(p *play) {
				server := faultyserver.Start(p, fault.Script)
				code := status.Code(p.dial(server.Address).Invoke(p.ctx, method, hello, new(message)))
				if other, differs := stockCodes[fault.Name]; differs && p.client.keepsStockHabits() {
					if code != other {
						p.Errorf("got %v, want grpc-go's %v", code, other)
					}
					code = fault.Code
				}
				p.note(code, "after requests:", server.Requests())
			})
		})
	}
}
