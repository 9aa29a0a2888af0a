package channel

import (
	"errors"
	"fmt"
)

// A stepError is the failure of a dialer or of a handshake. Its step is in grpc-go's
// words, which users search logs for.
type stepError struct {
	step  string
	cause error
}

func (e *stepError) Error() string { return e.step + ": " + e.cause.Error() }
func (e *stepError) Unwrap() error { return e.cause }

func describeFailure(err error) string {
	return fmt.Sprintf("connection error: desc = %q", "transport: "+err.Error())
}

// A DialError is a failed attempt to connect, with the methods of grpc-go's.
type DialError struct{ failure error }

func (e *DialError) Error() string { return describeFailure(e.failure) }
func (e *DialError) Unwrap() error { return e.failure }

// Temporary reports false if the dialer or the credentials say that trying again is of no use.
func (e *DialError) Temporary() bool {
	step, ok := errors.AsType[*stepError](e.failure)
	if !ok {
		return true
	}
	switch cause := step.cause.(type) { //nolint:errorlint // grpc-go does not look deeper either.
	case interface{ Temporary() bool }:
		return cause.Temporary()
	case interface{ Timeout() bool }:
		return cause.Timeout()
	}
	return true
}

// LastFailure returns the latest failed attempt to connect, or nil.
func (ch *Channel) LastFailure() *DialError {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.lastFailure == nil {
		return nil
	}
	return &DialError{ch.lastFailure}
}
