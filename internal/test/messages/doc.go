// Package messages tests that messages cross the wire whole and are then their
// receiver's own, whatever the codec and the transport do to save copies.
package messages
