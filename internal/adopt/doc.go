// Package adopt is the only code that touches grpc-go's private fields. It reads
// the options and services of a stock server or client, and ties their stops,
// state and context values to an engine, of which it knows only an interface.
//
// Every field is found by its name and checked for its type before it is used.
// An error from this package names what could not be honoured, and means that
// nothing has been changed, so that grpc-go can still do the work itself.
package adopt
