package provider

import (
	"unicode/utf8"

	"github.com/godwit/godwit/internal/arkepb"
)

// AMQP closes the whole connection over an oversized name or header frame, so
// these are checked first. They hold for every provider, so that a client that
// works on one works on the other.
const (
	// MaxName is the longest name, subject or header name, in bytes.
	MaxName = 255
	// RabbitMQ's frames hold 128 KiB, and it adds headers of its own.
	maxHeaderBytes = 120 << 10
	// The AMQP library cannot read a table of more than 8,192 entries, which
	// must include those that RabbitMQ and the proxy add.
	maxHeaders = 8000
	// headerOverhead is the most that a header's lengths and type take on the wire.
	headerOverhead = 10
	maxBindings    = 4096
	maxAncestors   = 16
)

// CheckAddress refuses an address that no broker could declare.
func CheckAddress(address *arkepb.Address) error {
	for depth := 0; address != nil; depth, address = depth+1, address.GetParentAddress() {
		switch {
		case depth > maxAncestors:
			return invalid("an address may have at most %d ancestors", maxAncestors)
		case address.GetType() < arkepb.Address_TOPIC || address.GetType() > arkepb.Address_STREAM:
			return invalid("unknown address type %d", address.GetType())
		case depth > 0 && (address.GetName() == "" || address.GetType() == arkepb.Address_STREAM):
			return invalid("a parent_address needs a name and cannot be a STREAM")
		case len(address.GetSubjects()) > maxBindings:
			return invalid("an address may have at most %d subjects", maxBindings)
		}
		if err := checkName("address name", address.GetName()); err != nil {
			return err
		}
		for _, subject := range address.GetSubjects() {
			if err := checkName("subject", subject); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckHeaders refuses headers that do not fit in a frame or could not be read back.
func CheckHeaders(headers map[string]string) error {
	if len(headers) > maxHeaders {
		return invalid("there are %d headers; the limit is %d", len(headers), maxHeaders)
	}
	if !IsText(headers) {
		return invalid("the names and values of headers must be valid UTF-8")
	}
	for name, value := range headers {
		if err := checkName("header name", name); err != nil {
			return err
		}
		if name == "Content-Type" || name == "Content-Encoding" {
			if err := checkName(name, value); err != nil {
				return err
			}
		}
	}
	if size := HeaderBytes(headers); size > maxHeaderBytes {
		return invalid("the headers take %d bytes; the limit is %d", size, maxHeaderBytes)
	}
	return nil
}

// IsText reports whether headers are valid UTF-8, without which a client cannot
// decode the delivery that holds them.
func IsText(headers map[string]string) bool {
	for name, value := range headers {
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return false
		}
	}
	return true
}

// HeaderBytes is an upper bound on the headers' encoded size.
func HeaderBytes(headers map[string]string) int {
	size := 0
	for name, value := range headers {
		size += len(name) + len(value) + headerOverhead
	}
	return size
}

func checkName(what, name string) error {
	if len(name) > MaxName {
		return invalid("the %s takes %d bytes; the limit is %d", what, len(name), MaxName)
	}
	return nil
}
