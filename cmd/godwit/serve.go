package main

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	_ "google.golang.org/grpc/encoding/gzip" // so that clients may compress
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/rest"
)

// restRules are apart from the demo's schemas, which other languages' servers compile too.
//
//go:embed serve_rules.yaml
var restRules []byte

const openAPIPath = "/openapi.json"

type serveFlags struct {
	listen, pprof       string
	cert, key, clientCA string
	http3               bool
	drainTimeout        time.Duration
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run an echo server to try and to measure",
		Long: `Serve godwit.echo.v1.Echo, flex.FlexService, health and reflection on one port,
over gRPC, gRPC-Web, Connect, Twirp, REST and the lean transport.

The first line of standard output is the address. SIGINT or SIGTERM lets the
calls under way finish; a second signal ends the process at once.`,
		Example: `  godwit serve
  godwit serve --listen 127.0.0.1:0 --pprof 127.0.0.1:6060
  godwit serve --cert cert.pem --key key.pem --http3`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:50051", "`address`: HOST:PORT, where port 0 picks a free one, or unix:PATH")
	flags.StringVar(&f.cert, "cert", "", "PEM `file` of the server's certificate chain; turns TLS on")
	flags.StringVar(&f.key, "key", "", "PEM `file` of the certificate's key")
	flags.StringVar(&f.clientCA, "client-ca", "", "PEM `file` of roots; clients must present a certificate signed by one")
	flags.BoolVar(&f.http3, "http3", false, "also serve HTTP/3, on the same port of UDP; needs --cert")
	flags.StringVar(&f.pprof, "pprof", "", "serve profiles at this `address`, such as 127.0.0.1:6060")
	flags.DurationVar(&f.drainTimeout, "drain-timeout", 10*time.Second, "`time` that calls have to finish after a signal")
	return cmd
}

func (f *serveFlags) run(cmd *cobra.Command, _ []string) error {
	if err := f.check(); err != nil {
		return err
	}
	secure, err := f.tlsConfig()
	if err != nil {
		return err
	}
	listener, datagrams, err := f.open()
	if err != nil {
		return err
	}
	defer listener.Close()
	if datagrams != nil {
		defer datagrams.Close()
	}
	var profiles net.Addr
	if f.pprof != "" {
		l, err := servePprof(f.pprof)
		if err != nil {
			return err
		}
		defer l.Close()
		profiles = l.Addr()
	}

	server, status := newDemoServer(secure)
	ports := []port{{func() error { return server.Serve(listener) }, server.Shutdown}}
	if datagrams != nil {
		quic := http3.NewServer(server, secure)
		ports = append(ports, port{func() error { return quic.Serve(datagrams) }, quic.Shutdown})
	}
	fmt.Fprint(cmd.OutOrStdout(), f.greeting(listener.Addr(), profiles))
	return f.serveUntilDone(cmd, ports, status)
}

func newDemoServer(secure *tls.Config) (*godwit.Server, *health.Server) {
	options := []godwit.ServerOption{
		godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean),
		rest.ServerOption(rest.ServiceConfig(restRules), rest.OpenAPI(openAPIPath, "godwit serve", buildVersion())),
	}
	if secure != nil {
		options = append(options, godwit.TLSConfig(secure))
	}
	server, status := godwit.NewServer(options...), health.NewServer()
	demo.Register(server)
	for service := range server.GetServiceInfo() {
		status.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, status)
	reflection.Register(server)
	return server, status
}

// A port is a server on one socket.
type port struct {
	serve    func() error
	shutdown func(context.Context) error
}

// serveUntilDone drains every port once the command's context ends or one port fails.
func (f *serveFlags) serveUntilDone(cmd *cobra.Command, ports []port, status *health.Server) (err error) {
	failed := make(chan error, len(ports))
	for _, p := range ports {
		go func() { failed <- p.serve() }()
	}
	select {
	case <-cmd.Context().Done():
	case err = <-failed:
	}

	status.Shutdown()
	fmt.Fprintf(cmd.ErrOrStderr(), "Draining for at most %v.\n", f.drainTimeout)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), f.drainTimeout)
	defer cancel()
	drained := make(chan error, len(ports))
	for _, p := range ports {
		go func() { drained <- p.shutdown(ctx) }()
	}
	var late error
	for range ports {
		late = errors.Join(late, <-drained)
	}
	if late != nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Cancelled the calls that were still running.")
	}
	return err
}

func (f *serveFlags) check() error {
	switch {
	case (f.cert == "") != (f.key == ""):
		return errors.New("--cert and --key go together")
	case f.cert == "" && f.clientCA != "":
		return errors.New("--client-ca needs --cert and --key")
	case f.cert == "" && f.http3:
		return errors.New("--http3 needs --cert and --key: QUIC has no plaintext form")
	case f.http3 && strings.HasPrefix(f.listen, "unix:"):
		return errors.New("--http3 needs a --listen of HOST:PORT")
	case f.drainTimeout < 0:
		return errors.New("--drain-timeout cannot be negative")
	case f.listen == "" || f.listen == "unix:":
		// net.Listen would take the first to mean every interface.
		return errors.New("--listen needs HOST:PORT or unix:PATH")
	}
	return nil
}

// tlsConfig returns nil for plaintext.
func (f *serveFlags) tlsConfig() (*tls.Config, error) {
	if f.cert == "" {
		return nil, nil
	}
	certificates, err := textfile.ReadKeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("--cert and --key: %w", err)
	}
	config := &tls.Config{Certificates: certificates, MinVersion: tls.VersionTLS12}
	if f.clientCA != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = textfile.ReadRoots(f.clientCA)
		if err != nil {
			return nil, fmt.Errorf("--client-ca: %w", err)
		}
	}
	return config, nil
}

// portAttempts bounds the search for a port that is free for both TCP and UDP.
const portAttempts = 20

// open returns the listener and, with --http3, a UDP socket at the same address.
func (f *serveFlags) open() (net.Listener, net.PacketConn, error) {
	network, address := "tcp", f.listen
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		network, address = "unix", strings.TrimPrefix(path, "//")
	}
	for attempt := 1; ; attempt++ {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, nil, fmt.Errorf("--listen: %w", err)
		}
		if !f.http3 {
			return listener, nil, nil
		}
		datagrams, err := net.ListenPacket("udp", listener.Addr().String())
		if err == nil {
			return listener, datagrams, nil
		}
		_ = listener.Close() // it was never used
		if !strings.HasSuffix(address, ":0") || attempt == portAttempts {
			return nil, nil, fmt.Errorf("--http3: %w", err)
		}
	}
}
