// Package soak owns the long test of the whole stack: every protocol and
// transport at once, with cancellations, deadlines, slow readers, stalled clients,
// drains, cut connections and restarts. Every byte is checked at both ends, and
// memory is bounded. It uses only the public API.
// A plain go test runs it for a few seconds; make soak runs it at length.
package soak
