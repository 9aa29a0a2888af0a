package protocol

import (
	"log/slog"

	"github.com/godwit/godwit/internal/codec"
)

// This file has what REST needs beyond the other protocols. A server reaches REST
// only through these, so a program that does not ask for it links none of it.

// A Routed is a Server whose paths come from the schemas of the registered services.
type Routed interface {
	Server

	// Start comes once, after the last registration and before the first request.
	// Its error says why the services cannot be served.
	Start(services []string, methods Methods) error

	// NotFound returns the Server that answers for paths that nothing else claims.
	NotFound() Server
}

// A Host is what a Routed takes from the options of its server.
type Host struct {
	JSON        codec.Codec
	JSONOptions codec.JSONOptions // those of that codec
	Logger      *slog.Logger
	Crash       bool // A panic ends the process.
}

// A Coder is an Exchange that chooses the codec of its call.
type Coder interface {
	Codec() codec.Codec
}

// A BadRequestError is a codec's error that is fit to be the whole message of a status.
type BadRequestError struct{ Err error }

func (e *BadRequestError) Error() string { return e.Err.Error() }
