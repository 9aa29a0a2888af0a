package rabbitmq

import (
	"crypto/tls"
	"errors"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// handshakeError leaves out the broker's own words, which name the user and
// would be logged.
func handshakeError(err, socketErr error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](socketErr); ok {
		return status.Errorf(codes.FailedPrecondition, "cannot trust RabbitMQ: %v", untrusted)
	}
	switch {
	case errors.Is(err, amqp.ErrVhost) || hasCode(err, amqp.NotAllowed):
		return status.Error(codes.PermissionDenied, "RabbitMQ refused access to the tenant's virtual host")
	case hasCode(err, amqp.AccessRefused):
		return status.Error(codes.Unauthenticated, "RabbitMQ refused the username or password")
	}
	return status.Errorf(codes.Unavailable, "cannot open an AMQP connection: %v", err)
}

// isMissingExchange reports whether a publish failed for want of this exchange.
func isMissingExchange(err error, exchange string) bool {
	return status.Code(err) == codes.NotFound && strings.Contains(err.Error(), "no exchange '"+exchange+"'")
}

// toStatus gives an error from either client library its code.
func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, amqp.ErrChannelMax):
		code = codes.ResourceExhausted
	case hasCode(err, amqp.NotFound), errors.Is(err, stream.StreamDoesNotExist):
		code = codes.NotFound
	case hasCode(err, amqp.AccessRefused), errors.Is(err, stream.CodeAccessRefused), errors.Is(err, stream.VirtualHostAccessFailure):
		code = codes.PermissionDenied
	case errors.Is(err, stream.AuthenticationFailure), errors.Is(err, stream.AuthenticationFailureLoopbackError):
		code = codes.Unauthenticated
	case hasCode(err, amqp.PreconditionFailed), hasCode(err, amqp.ResourceLocked), hasCode(err, amqp.NotAllowed),
		hasCode(err, amqp.NotImplemented), errors.Is(err, stream.PreconditionFailed):
		code = codes.FailedPrecondition
	case hasCode(err, amqp.ContentTooLarge), errors.Is(err, stream.FrameTooLarge):
		code = codes.InvalidArgument
	}
	return status.Errorf(code, "RabbitMQ: %v", err)
}
