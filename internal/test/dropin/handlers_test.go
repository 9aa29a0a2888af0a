package dropin

import (
	"context"
	"io"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

func TestSetSendCompressor(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		address := start(t, serve, newStock(grpc.UnaryInterceptor(before(func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(context.WithValue(ctx, tapKey{}, 1))
			defer cancel()
			accepted, err := grpc.ClientSupportedCompressors(ctx)
			if err != nil || !slices.Contains(accepted, "gzip") {
				return status.Errorf(codes.Aborted, "the client accepts %q, %v", accepted, err)
			}
			if grpc.SetSendCompressor(ctx, "unheard-of") == nil {
				return status.Error(codes.Aborted, "an unknown compressor was taken")
			}
			if err := grpc.SetSendCompressor(ctx, metadata.ValueFromIncomingContext(ctx, "reply")[0]); err != nil {
				return err
			}
			if err := grpc.SendHeader(ctx, metadata.Pairs("sent", "yes")); err != nil {
				return err
			}
			if grpc.SetSendCompressor(ctx, "gzip") == nil {
				return status.Error(codes.Aborted, "a compressor was taken after the header")
			}
			return nil
		}))))
		shrank := make(chan bool, 1)
		conn := stockClient(t, address, grpc.WithStatsHandler(&hooks{rpc: func(event stats.RPCStats) {
			if in, ok := event.(*stats.InPayload); ok {
				shrank <- in.CompressedLength < in.Length
			}
		}}))
		for request, reply := range map[string]string{"identity": "gzip", "gzip": "identity"} {
			var header metadata.MD
			ctx := metadata.AppendToOutgoingContext(fixture.Context(t), "reply", reply)
			fixture.OK(t, echoBytes(ctx, conn, 1000, grpc.UseCompressor(request), grpc.Header(&header)))
			equal(t, "the reply was compressed", <-shrank, reply == "gzip")
			equal(t, "values of the header", len(header["sent"]), 1)
		}
	})
}

func sendPrepared(stream grpc.Stream, message *echopb.Message) error { //nolint:staticcheck // It is what Encode takes.
	var prepared grpc.PreparedMsg
	if err := prepared.Encode(stream, message); err != nil {
		return err
	}
	return stream.SendMsg(&prepared) //nolint:staticcheck // It is what Encode takes.
}

func TestPreparedMsg(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		onBothClients(t, func(t *testing.T, dial dialFunc) {
			conn := connect(t, dial, start(t, serve, grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
				request := new(echopb.Message)
				if err := stream.RecvMsg(request); err != nil {
					return err
				}
				return sendPrepared(stream, request)
			}))))
			for _, compressor := range []string{"identity", "gzip"} {
				stream, err := echopb.NewEchoClient(conn).Bidi(fixture.Context(t), grpc.UseCompressor(compressor))
				fixture.OK(t, err)
				fixture.OK(t, sendPrepared(stream, &echopb.Message{Text: "prepared"}))
				reply, err := stream.Recv()
				fixture.OK(t, err)
				equal(t, "the reply", reply.GetText(), "prepared")
				_, err = stream.Recv()
				equal(t, "the end", err, io.EOF)
			}
		})
	})
}

func TestANilMessageIsAnEmptyOne(t *testing.T) {
	silent := grpc.UnaryInterceptor(func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
		return nil, nil
	})
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		onBothClients(t, func(t *testing.T, dial dialFunc) {
			reply := &echopb.Message{Text: "stale"}
			fixture.OK(t, connect(t, dial, start(t, serve, newStock(silent))).Invoke(fixture.Context(t), unaryMethod, nil, reply))
			equal(t, "the reply", reply.GetText(), "")
		})
	})
	_, body := post(t, "http://"+start(t, onGodwit(godwit.Protocols(godwit.Connect)), newStock(silent))+unaryMethod, "")
	equal(t, "the reply in JSON", body, "{}")
}
