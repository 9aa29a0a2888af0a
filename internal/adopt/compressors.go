package adopt

import (
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
)

// Compressors returns the names that were registered when it was first called. The
// registry cannot be listed, but a stock client tells its server, so one call is
// made in memory.
var Compressors = sync.OnceValue(advertisedCompressors)

func advertisedCompressors() []string {
	advertised := make(chan []string, 1)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		advertised <- metadata.ValueFromIncomingContext(stream.Context(), "grpc-accept-encoding")
		return errSpecimen
	}))
	listener := bufconn.Listen(1 << 10)
	go func() { _ = server.Serve(listener) }() // It ends with the stop.
	defer server.Stop()

	conn, err := grpc.NewClient("passthrough:///"+collectorName,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := listener.DialContext(ctx)
			return withoutDeadlines{conn}, err
		}))
	if err != nil {
		return nil
	}
	defer conn.Close()
	_ = conn.Invoke(context.Background(), "/godwit.Specimen/Unary", nil, nil) // It fails by design.
	if len(advertised) == 0 {
		return nil
	}
	return strings.Split(strings.Join(<-advertised, ","), ",")
}

// withoutDeadlines ignores the deadlines that a stock client sets as it closes. Their
// timers would outlive the connection, and start goroutines that a leak check may see.
type withoutDeadlines struct{ net.Conn }

func (withoutDeadlines) SetReadDeadline(time.Time) error  { return nil }
func (withoutDeadlines) SetWriteDeadline(time.Time) error { return nil }
