package rabbitmq

import (
	"fmt"
	"maps"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// The proxy keeps these headers on the copies that it makes. None has a string
// for its value, so a client, whose headers are all strings, cannot forge one.
const (
	ownHeaderPrefix = "x-godwit-"
	// failedHeader counts the failed deliveries of the message that was copied.
	failedHeader = ownHeaderPrefix + "failed-deliveries"
	// keyHeader is the routing key that the message was first published with.
	keyHeader = ownHeaderPrefix + "routing-key"
	// packedHeader counts the bytes of encoded headers that precede the body.
	packedHeader = ownHeaderPrefix + "packed-headers"
	// unreadableHeader marks a message that the frameGuard has just packed.
	unreadableHeader = ownHeaderPrefix + "unreadable"

	parkedIDHeader     = ownHeaderPrefix + "parked-id"
	parkedReasonHeader = ownHeaderPrefix + "parked-reason"
	parkedTimeHeader   = ownHeaderPrefix + "parked-at"
)

// acquiredHeaders count a quorum queue's earlier deliveries. RabbitMQ 4.2 has
// only the second.
var acquiredHeaders = [...]string{"x-acquired-count", "x-delivery-count"}

// returnCount is how often a quorum queue has had the message back unsettled.
func returnCount(m *amqp.Delivery) int64 {
	var returns int64
	for _, name := range acquiredHeaders {
		// A count that a client forwarded from an earlier delivery is a string.
		count, ok := m.Headers[name].(int64)
		if ok && m.Redelivered {
			returns = max(returns, count)
		}
	}
	return returns
}

func isOwnHeader(name string, value any) bool {
	_, isText := value.(string)
	return !isText && strings.HasPrefix(name, ownHeaderPrefix)
}

// originalKey is the routing key from before the proxy made any copy.
func originalKey(m *amqp.Delivery) string {
	if key, ok := m.Headers[keyHeader].([]byte); ok {
		return string(key)
	}
	return m.RoutingKey
}

// present returns a message's headers and body as a client sees them.
func present(m *amqp.Delivery) (map[string]string, []byte) {
	table, body := m.Headers, m.Body
	packed, _ := table[packedHeader].(int64)
	if packed > 0 && packed <= int64(len(body)) {
		table, body = salvageTable(body[:packed]), body[packed:]
		maps.Copy(table, m.Headers)
	}
	headers := render(table)
	for name, value := range m.Headers {
		if isOwnHeader(name, value) {
			delete(headers, name)
		}
	}
	if m.ContentType != "" {
		headers[contentType] = validText(m.ContentType)
	}
	if m.ContentEncoding != "" {
		headers[contentEncoding] = validText(m.ContentEncoding)
	}
	return headers, body
}

// copyOf prepares a message for another queue, where its counts start again.
func copyOf(m *amqp.Delivery) *amqp.Publishing {
	headers := make(amqp.Table, len(m.Headers)+1)
	for name, value := range m.Headers {
		if !isOwnHeader(name, value) || name == packedHeader || name == keyHeader {
			headers[name] = value
		}
	}
	for _, name := range acquiredHeaders {
		delete(headers, name)
	}
	// The copy would also go to every queue that these name.
	delete(headers, "CC")
	delete(headers, "BCC")
	return &amqp.Publishing{
		Headers: headers, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, DeliveryMode: m.DeliveryMode,
		Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo, MessageId: m.MessageId,
		Timestamp: m.Timestamp, Type: m.Type, AppId: m.AppId, Body: m.Body,
	}
}

// render gives the headers of any publisher, in any protocol, as strings. They
// must be valid UTF-8, or the client could not decode the delivery at all.
func render(headers map[string]any) map[string]string {
	rendered := make(map[string]string, len(headers))
	for name, value := range headers {
		rendered[validText(name)] = validText(stringify(value))
	}
	return rendered
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func stringify(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	case nil:
		return ""
	}
	return fmt.Sprint(value)
}
