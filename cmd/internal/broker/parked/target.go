package parked

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/arkepb"
)

// connectTimeout outlasts the proxy's attempts to reach a broker.
const connectTimeout = 2 * time.Minute

// A target is the proxy to call and the broker to name there.
type target struct {
	proxy             string
	tokenFile         string
	tls               bool
	caFile            string
	certFile, certKey string

	broker    arkepb.ConnectionConfiguration
	temporary bool
}

func (t *target) addFlags(f *pflag.FlagSet) {
	f.StringVar(&t.proxy, "proxy", "127.0.0.1:50051", "address of the running proxy")
	f.StringVar(&t.tokenFile, "token-file", "", "send the first bearer token in this file")
	f.BoolVar(&t.tls, "tls", false, "use TLS to the proxy; --ca-file and --cert-file imply it")
	f.StringVar(&t.caFile, "ca-file", "", "PEM roots for the proxy's certificate, in place of the system's")
	f.StringVar(&t.certFile, "cert-file", "", "PEM client certificate; needs --cert-key")
	f.StringVar(&t.certKey, "cert-key", "", "PEM private key")

	f.StringVar(&t.broker.Provider, "provider", "nats", "amqp091 or nats")
	f.StringVar(&t.broker.Host, "host", "", "the broker's host; none is the proxy's embedded broker")
	f.Int32Var(&t.broker.Port, "port", 0, "the broker's port, if it is not the usual one")
	f.Int32Var(&t.broker.AdminPort, "admin-port", 0, "port of RabbitMQ's management API, if it is not --port + 10000")
	f.StringVar(&t.broker.Tenant, "tenant", "/", "virtual host or namespace")
	f.BoolVar(&t.broker.Tls, "broker-tls", false, "have the proxy use TLS to the broker")
	f.BoolVar(&t.temporary, "temporary", false, "the source is TEMPORARY, or has auto_delete")
}

// connect returns a connection on which Connect has succeeded, and the context
// for its calls.
func (t *target) connect(ctx context.Context) (context.Context, *grpc.ClientConn, error) {
	if t.tokenFile != "" {
		text, err := os.ReadFile(t.tokenFile)
		if err != nil {
			return nil, nil, fmt.Errorf("--token-file: %w", err)
		}
		token, _, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+strings.TrimSpace(token))
	}
	security, err := t.security()
	if err != nil {
		return nil, nil, err
	}
	// A message may have been parked for being too large.
	anySize := grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32))
	conn, err := grpc.NewClient(t.proxy, grpc.WithTransportCredentials(security), anySize)
	if err != nil {
		return nil, nil, fmt.Errorf("--proxy: %w", err)
	}

	t.broker.ClientName = "godwit-broker parked"
	t.broker.Credentials = &arkepb.Credentials{Username: os.Getenv("BROKER_USERNAME"), Password: os.Getenv("BROKER_PASSWORD")}
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if _, err := arkepb.NewConsumerClient(conn).Connect(connecting, &t.broker); err != nil {
		_ = conn.Close() // It fails only when called twice.
		return nil, nil, err
	}
	return ctx, conn, nil
}

func (t *target) security() (credentials.TransportCredentials, error) {
	certified := t.certFile != "" || t.certKey != ""
	if !t.tls && t.caFile == "" && !certified {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.caFile != "" {
		text, err := os.ReadFile(t.caFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificates", t.caFile)
		}
	}
	if certified {
		certificate, err := tls.LoadX509KeyPair(t.certFile, t.certKey)
		if err != nil {
			return nil, fmt.Errorf("--cert-file and --cert-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return credentials.NewTLS(config), nil
}
