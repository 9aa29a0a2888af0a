package clientdiff_test

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
)

// A native client differs from grpc-go's in these on purpose. The drop-in one must not.
func TestDropInKeepsStockHabits(t *testing.T) {
	const hedgingPolicy = `"hedgingPolicy":{"maxAttempts":3,"hedgingDelay":"0s","nonFatalStatusCodes":["UNAVAILABLE"]}`
	for name, scenario := range map[string]func(*play){
		"user agent": func(p *play) {
			handle := func(s grpc.ServerStream) error {
				p.log("server", metadata.ValueFromIncomingContext(s.Context(), "user-agent"))
				return echo(s)
			}
			p.unary(p.ctx, p.ready(handle), hello)
			p.unary(p.ctx, p.ready(handle, option{grpc.WithUserAgent("app/1"), godwit.WithUserAgent("app/1")}), hello)
		},
		"hedging is ignored": func(p *play) {
			for _, fields := range []string{hedgingPolicy, hedgingPolicy + "," + retryPolicy, `"hedgingPolicy":{}`} {
				p.unary(p.ctx, p.ready(p.failing(1), methodConfig(fields)), hello)
			}
		},
		"a stream's Context stops retries": func(p *play) {
			s := p.stream(p.ctx, p.ready(p.failing(1), methodConfig(retryPolicy)), true, true)
			p.note(s.Context().Err(), s.SendMsg(hello), s.CloseSend())
			p.drain(s)
		},
		"wrong number of replies": func(p *play) {
			for _, replies := range []int{0, 2} {
				cc := p.ready(func(s grpc.ServerStream) error {
					swallow(s)
					for range replies {
						p.must(s.SendMsg(hello))
					}
					return nil
				})
				p.note(show(cc.Invoke(p.ctx, method, hello, new(message))))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			compareWith(t, stock, scenario, pairing{dropIn, stock}, pairing{stock, dropIn}, pairing{dropIn, dropIn})
		})
	}
}

var connectionSpecific = []string{"keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "content-length"}

func TestServeGivesHandlersConnectionSpecificMetadata(t *testing.T) {
	compareWith(t, stock, func(p *play) {
		cc := p.ready(p.watched(echo))
		for _, name := range connectionSpecific {
			p.unary(metadata.AppendToOutgoingContext(p.ctx, name, "1"), cc, hello)
		}
	}, pairing{stock, dropIn})
}

// HTTP/2 forbids these fields. grpc-go's client sends them all the same.
func TestDropInLeavesOutConnectionSpecificMetadata(t *testing.T) {
	for client, want := range map[form]int{stock: len(connectionSpecific), dropIn: 0} {
		seen := transcript(t, pairing{client, stock}, func(p *play) {
			cc := p.ready(func(s grpc.ServerStream) error {
				for _, name := range connectionSpecific {
					for range metadata.ValueFromIncomingContext(s.Context(), name) {
						p.log("server", name)
					}
				}
				return echo(s)
			})
			for _, name := range connectionSpecific {
				p.must(cc.Invoke(metadata.AppendToOutgoingContext(p.ctx, name, "1"), method, hello, new(message)))
				p.note("sent", name)
			}
		})
		if len(seen["server"]) != want {
			t.Errorf("from the %s client, the server got %q; want %d of the fields", client, seen["server"], want)
		}
	}
}
