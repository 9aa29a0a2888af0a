package provider

import (
	"strings"
	"time"
)

// The reasons for parking a message.
const (
	// ReasonDeliveryLimit is for a message that failed too many deliveries.
	ReasonDeliveryLimit = "delivery-limit"
	// ReasonTooLarge is for a message whose delivery a client could not receive.
	ReasonTooLarge = "too-large"
	// ReasonUnreadable is for a message whose headers cannot be read.
	ReasonUnreadable = "unreadable-headers"
	// ReasonNoRoute is for a dead letter that no source would take.
	ReasonNoRoute = "unroutable-dead-letter"
)

// ParkedMessage is a message that was set aside because it could not be delivered.
type ParkedMessage struct {
	// ID names the message to BrokerConn.Replay. It is printable ASCII, and stays the
	// same for as long as the message is parked.
	ID     string
	Reason string
	// Time is when the message was parked, or zero if that is unknown.
	Time time.Time
	// Headers are those of a delivery, as far as they can be read.
	Headers map[string]string
	Body    []byte
}

// QueueName returns the Source.Name of the queue that a client calls name.
func QueueName(name string, temporary bool) (string, error) {
	if name == "" {
		return "", invalid("the source needs a name")
	}
	if !temporary {
		name = strings.TrimSuffix(name, quorumSuffix) + quorumSuffix
	}
	return name, checkName("source name", name)
}
