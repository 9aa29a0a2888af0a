package broker_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

// A fixture is a proxy and a broker, shared by the contract's cases.
type fixture struct {
	proxy  *proxy
	config *arkepb.ConnectionConfiguration
}

func (f fixture) client(t *testing.T) *client {
	t.Helper()
	return dial(t, f.proxy.address).connect(f.config)
}

// contract is what a client may rely on, whichever provider it names.
var contract = map[string]func(*testing.T, fixture){
	"calls need Connect":               callsNeedConnect,
	"clients are connections":          clientsAreConnections,
	"Disconnect":                       disconnectReturnsDeliveries,
	"a delivery":                       deliveryMirrorsThePublish,
	"Publish answers in order":         publishAnswersInOrder,
	"bad messages":                     badMessagesAreRefused,
	"topic routing":                    topicRouting,
	"direct and default routing":       directRouting,
	"filters":                          filterRouting,
	"parent addresses":                 parentRouting,
	"unlisted bindings go":             unlistedBindingsGo,
	"other settings are tolerated":     otherSettingsAreTolerated,
	"bad sources":                      badSourcesAreRefused,
	"declare_only":                     declareOnly,
	"bad acks and second sources":      mistakesLeaveTheCallOpen,
	"prefetch":                         prefetchCapsDeliveries,
	"dead letters":                     rejectsAreDeadLettered,
	"delayed retry":                    delayedRetry,
	"a delay is not age":               delayOutlastsTTL,
	"poison messages":                  poisonIsRejectedUnseen,
	"poison is parked and replayed":    poisonIsParkedAndReplayed,
	"half-close is no failure":         halfCloseIsNoFailure,
	"acks outlast a half-close":        acksOutlastAHalfClose,
	"Disconnect is no failure":         disconnectIsNoFailure,
	"a drain is no failure":            drainIsNoFailure,
	"a drain answers what it took":     drainAnswersWhatItTook,
	"undeliverable is refused":         undeliverableIsRefused,
	"oversized is parked alone":        oversizedIsParkedAlone,
	"oversized entry is announced":     oversizedStreamEntryIsAnnounced,
	"held bytes are bounded":           heldBytesAreBounded,
	"overtaken ids are stored":         overtakenIDsAreStored,
	"a new DeadLetterAddress":          newDeadLetterAddressIsNotIgnored,
	"a new MessageTTL":                 newTTLIsNotIgnored,
	"a new filter":                     newFilterReplacesTheOld,
	"another tenant is refused":        anotherTenantIsRefused,
	"TTL and expiry":                   ttlAndExpiry,
	"exclusive":                        exclusiveConsumer,
	"single active consumer":           singleActiveConsumer,
	"queue statistics":                 queueStatistics,
	"stream offsets":                   streamOffsets,
	"stream offset beyond the end":     streamOffsetBeyondTheEnd,
	"stream stores what is contiguous": streamStoresContiguousOffset,
	"stream retry":                     streamRetry,
	"stream deduplication":             streamDeduplication,
	"stream compression":               streamCompression,
	"stream behind an exchange":        streamBehindExchange,
	"stream single active consumer":    streamSingleActive,
	"stream statistics":                streamStatistics,
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]func(*testing.T) *arkepb.ConnectionConfiguration{"amqp091": rabbitConfig, "nats": embeddedConfig} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fixture{config: config(t), proxy: startProxy(t, "--max-acquired-count=2")}
			for name, test := range contract {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(t, f)
				})
			}
		})
	}
}

const notConnected = "could not find client identifier"

func callsNeedConnect(t *testing.T, f fixture) {
	c := dial(t, f.proxy.address)
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: topic("a", "b")})
	expectStatus(t, err, codes.FailedPrecondition, notConnected)
	_, err = c.consumer.SourceStats(c.ctx, queue(nil))
	expectStatus(t, err, codes.FailedPrecondition, notConnected)

	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	response, err := publish.Recv()
	check(t, err)
	expectError(t, response.GetError(), codes.FailedPrecondition, notConnected)
	_, err = publish.Recv()
	expectStatus(t, err, codes.FailedPrecondition, notConnected)

	consume := c.open(queue(nil))
	expectEqual(t, "is_fatal", consume.response().GetError().GetIsFatal(), true)
	expectStatus(t, consume.end(), codes.FailedPrecondition, notConnected)

	_, err = c.consumer.Disconnect(c.ctx, &arkepb.Empty{})
	check(t, err)
}

func clientsAreConnections(t *testing.T, f fixture) {
	first, second := f.client(t), f.client(t)
	first.connect(f.config)
	_, err := first.consumer.Disconnect(first.ctx, &arkepb.Empty{})
	check(t, err)
	address := topic(unique(), "key")
	_, err = first.producer.PublishOne(first.ctx, &arkepb.Message{Address: address})
	expectStatus(t, err, codes.FailedPrecondition, notConnected)
	second.publish(address, "a client of the same name is not affected")

	_, err = first.consumer.Connect(first.ctx, f.config)
	check(t, err)
	first.publish(address, "Consumer.Connect serves the Producer too")
}

func disconnectReturnsDeliveries(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	s := c.subscribe(source)
	c.publish(source.Address, "unsettled")
	message := s.expect("unsettled")
	_, err := c.producer.Disconnect(c.ctx, &arkepb.Empty{})
	check(t, err)

	reply := s.settle(&arkepb.MessageConsumed{Uuid: message.GetUuid()})
	if !strings.HasPrefix(reply.GetError().GetMessage(), "could not retrieve broker details for this connection") {
		t.Errorf("the ack after Disconnect got %v", reply)
	}
	s.close()
	f.client(t).subscribe(source).take("unsettled")
}
