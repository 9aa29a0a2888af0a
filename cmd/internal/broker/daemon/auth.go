package daemon

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// tokens holds digests, so the time that a lookup takes says nothing of a token.
type tokens map[[sha256.Size]byte]struct{}

// readTokens returns nil for no file.
func readTokens(path string) (tokens, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t := make(tokens)
	for line := range strings.Lines(string(text)) {
		if token := strings.TrimSpace(line); token != "" {
			t[sha256.Sum256([]byte(token))] = struct{}{}
		}
	}
	if len(t) == 0 {
		return nil, fmt.Errorf("%s holds no tokens", path)
	}
	return t, nil
}

func (t tokens) admits(authorization string) bool {
	scheme, token, _ := strings.Cut(authorization, " ")
	_, known := t[sha256.Sum256([]byte(token))]
	return known && strings.EqualFold(scheme, "Bearer")
}

// check lets the standard health service through, as probes carry no token.
func (t tokens) check(ctx context.Context, method string) error {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") || slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, "authorization"), t.admits) {
		return nil
	}
	return status.Error(codes.Unauthenticated, "the call needs metadata \"authorization: Bearer <token>\" with a token that the proxy knows")
}

func (t tokens) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if err := t.check(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

func (t tokens) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if err := t.check(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return handler(service, stream)
}

// listenerTLS returns nil when the port is plain.
func (s *settings) listenerTLS() (*tls.Config, error) {
	if s.certFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(s.certFile, s.certKey)
	if err != nil {
		return nil, fmt.Errorf("--cert-file and --cert-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	config.ClientCAs, err = readRoots(s.clientCAFile)
	if config.ClientCAs != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, err
}

// readRoots returns nil for no file.
func readRoots(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificates", path)
	}
	return roots, nil
}
