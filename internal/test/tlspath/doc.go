// Package tlspath tests which TLS connections are read as plain sockets are, and
// that credentials and callbacks cannot tell.
package tlspath
