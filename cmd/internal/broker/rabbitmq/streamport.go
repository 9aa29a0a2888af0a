package rabbitmq

import (
	"crypto/tls"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// handshakeTimeout is shorter than the time that an append gets, so that a
// publisher hears of the cause and not only of its deadline.
const handshakeTimeout = 4 * time.Second

// checkTLS shakes hands with the stream port, unless that has succeeded before.
// The library drops the error of its own handshake, and reports only a timeout.
func (s *streams) checkTLS() error {
	if s.endpoint.TLS == nil || s.speaksTLS.Load() {
		return nil
	}
	connection, err := tls.DialWithDialer(&net.Dialer{Timeout: handshakeTimeout}, "tcp", s.endpoint.HostPort(s.port), s.endpoint.TLS)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return status.Errorf(codes.FailedPrecondition, "cannot trust RabbitMQ's stream port %s: %v", s.endpoint.HostPort(s.port), untrusted)
	}
	if err != nil {
		return s.explainDial(err)
	}
	_ = connection.Close() // Nothing was sent that could be lost.
	s.speaksTLS.Store(true)
	return nil
}

// explainDial names the flag if the port may be the cause of a failed dial.
func (s *streams) explainDial(err error) error {
	if status.Code(toStatus(err)) != codes.Unavailable {
		return err
	}
	security, usualPort := "without TLS", 5552
	if s.endpoint.TLS != nil {
		security, usualPort = "with TLS", 5551
	}
	return status.Errorf(codes.Unavailable,
		"cannot reach RabbitMQ's stream protocol at %s %s: %v; the proxy's --stream-port must name that listener, which RabbitMQ usually has on %d",
		s.endpoint.HostPort(s.port), security, err, usualPort)
}
