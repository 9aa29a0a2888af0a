// Package promises tries what docs/limits.md and docs/operations.md promise about
// slow clients, limits, deadlines and stops, on every transport and in every protocol.
package promises
