package dial

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/http3"
)

// newClient returns an idle client. tlsConfig is nil for plaintext.
func newClient(c *config.Config, tlsConfig *tls.Config, headers []godwit.DialOption) (*godwit.ClientConn, error) {
	target, prefix, err := c.Endpoint()
	if err != nil {
		return nil, err
	}
	options := []godwit.DialOption{
		godwit.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(c.MaxRecvMessageSize), grpc.MaxCallSendMsgSize(c.MaxSendMessageSize)),
		godwit.WithDisableRetry(), // a retry is a call that the server sees and the report does not
		godwit.WithIdleTimeout(0), // --start-at may be hours away
	}
	add := func(wanted bool, option godwit.DialOption) {
		if wanted {
			options = append(options, option)
		}
	}
	switch {
	case tlsConfig == nil:
		options = append(options, godwit.WithTransportCredentials(insecure.NewCredentials()))
	case c.HTTP == "3":
		options = append(options, http3.WithTransport(tlsConfig))
	case c.SplitsNames():
		options = append(options, godwit.WithTransportCredentials(namedTLS{credentials.NewTLS(tlsConfig), c.CName}))
	default:
		options = append(options, godwit.WithTLSConfig(tlsConfig))
	}
	add(c.Protocol == "lean", godwit.WithLean())
	add(c.Protocol == "grpc-web", godwit.WithProtocol(godwit.GRPCWeb))
	add(c.Protocol == "connect", godwit.WithProtocol(godwit.Connect))
	add(c.Protocol == "twirp", godwit.WithProtocol(godwit.Twirp))
	add(c.HTTP == "1.1", godwit.WithHTTP1())
	add(c.TwirpPrefix != "", godwit.WithTwirpPrefix(c.TwirpPrefix))
	add(prefix != "", godwit.WithPathPrefix(prefix))
	add(c.Authority != "", godwit.WithAuthority(c.Authority))
	add(c.EnableCompression, godwit.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	add(c.Keepalive > 0, godwit.WithKeepaliveParams(keepalive.ClientParameters{Time: c.Keepalive, Timeout: c.Keepalive}))
	add(c.LBStrategy != "", godwit.WithDefaultServiceConfig(fmt.Sprintf(`{"loadBalancingConfig":[{%q:{}}]}`, c.LBStrategy)))
	return godwit.NewClient(target, append(options, headers...)...)
}

// namedTLS shakes hands under a name of its own. Otherwise a client insists
// that the certificate's name and :authority are the same.
type namedTLS struct {
	credentials.TransportCredentials
	name string
}

func (n namedTLS) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return n.TransportCredentials.ClientHandshake(ctx, n.name, raw)
}

func (namedTLS) Info() credentials.ProtocolInfo { return credentials.NewTLS(nil).Info() }

func (n namedTLS) Clone() credentials.TransportCredentials { return n }

// Fallback returns a warning if the lean transport was asked for and some
// connection did not get it, and otherwise "".
func Fallback(c *config.Config, conns []*godwit.ClientConn) string {
	if c.Protocol != "lean" {
		return ""
	}
	for _, conn := range conns {
		for _, socket := range conn.Snapshot().Connections {
			if socket.Transport != "lean" {
				return "the server does not speak the lean transport, so calls used gRPC on HTTP/2"
			}
		}
	}
	return ""
}
