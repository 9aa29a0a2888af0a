package broker

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// envelopeBytes is the most that a delivery's uuid and the ConsumeResponse
	// around it take on the wire.
	envelopeBytes = 38 + 5
	// addedBytes is the room that a publish leaves for the headers that the
	// broker and the proxy add, and for a source's longer address.
	addedBytes = 4 << 10
)

// deliverySize is an upper bound, within a few bytes, on what a client receives.
func deliverySize(headers map[string]string, body []byte, address *arkepb.Address) int {
	message := arkepb.Message{Headers: headers, Body: body, Address: address}
	return message.SizeVT() + envelopeBytes
}

// checkSize refuses a message that a consumer could not receive.
func checkSize(message *arkepb.Message, limit int) error {
	size := deliverySize(message.GetHeaders(), message.GetBody(), message.GetAddress()) + addedBytes
	if size > limit {
		return status.Errorf(codes.ResourceExhausted,
			"the message's delivery could take %d bytes; the limit is %d, which the proxy's --max-delivery-size sets", size, limit)
	}
	return nil
}

// obstacle returns the reason why the client could not receive a message, or "".
// Sending such a message would end the call and fail its neighbours with it.
func (c *consumeCall) obstacle(headers map[string]string, body []byte) string {
	switch {
	case deliverySize(headers, body, c.source.Address) > c.proxy.config.MaxDeliveryBytes:
		return provider.ReasonTooLarge
	case !provider.IsText(headers):
		return provider.ReasonUnreadable
	}
	return ""
}
