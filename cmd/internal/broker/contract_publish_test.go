package broker_test

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/arkepb"
)

func deliveryMirrorsThePublish(t *testing.T, f fixture) {
	c := f.client(t)
	source := temporary(topic(unique(), "a.*", "other"))
	s := c.subscribe(source)
	headers := map[string]string{
		"Content-Type": "text/plain", "Content-Encoding": "identity", "content-type": "differs by case",
		"Nats-Rollup": "all", "two\r\nlines": " é\r\n", "empty": "",
	}
	body := strings.Repeat("\x00\xff", 1<<20)
	c.publishMessage(&arkepb.Message{Address: topic(source.Address.Name, "a.b"), Headers: headers, Body: []byte(body)})

	message := s.expect(body)
	if _, err := strconv.ParseUint(message.Headers["timestamp_in_ms"], 10, 64); err != nil {
		t.Errorf("timestamp_in_ms: %v", err)
	}
	delete(message.Headers, "timestamp_in_ms")
	if !maps.Equal(message.Headers, headers) {
		t.Errorf("the headers are %q, want %q", message.Headers, headers)
	}
	if !proto.Equal(message.Address, source.Address) {
		t.Errorf("the address is %v, want the source's", message.Address)
	}
}

func publishAnswersInOrder(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	s := c.subscribe(source)
	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	refusals := map[int]string{
		10: "exactly one subject allowed in an Address",
		20: "Unsupported: Publish does not support publish confirmation",
		30: "does not reach STREAM",
	}
	const count = 100
	for i := range count {
		message := &arkepb.Message{Address: source.Address, Body: []byte(strconv.Itoa(i)), PublishId: 1, Confirm: i == 20}
		switch i {
		case 10:
			message.Address = topic(source.Address.Name, "key", "key")
		case 30:
			message.Address = streamSource(unique(), "").Address
		}
		check(t, publish.Send(message))
	}
	check(t, publish.CloseSend())
	for i := range count {
		response, err := publish.Recv()
		check(t, err)
		refusal, refused := refusals[i]
		if response.GetSuccess() == refused || !strings.Contains(response.GetError().GetMessage(), refusal) {
			t.Fatalf("message %d got %v", i, response)
		}
		if !refused {
			s.take(strconv.Itoa(i))
		}
	}
	_, err = publish.Recv()
	expectEOF(t, err)
}

func badMessagesAreRefused(t *testing.T, f fixture) {
	c := f.client(t)
	address, stream, long := topic(unique(), "key"), streamSource(unique(), "").Address, strings.Repeat("x", 256)
	for fragment, message := range map[string]*arkepb.Message{
		"exactly one subject allowed in an Address":                                         {},
		"Message deduplication is not supported by Queue types":                             {Address: address, PublishId: 1},
		"PublisherName not set on message, PublisherName is required when PublishID is set": {Address: stream, PublishId: 1},
		"address name takes 256":                                                            {Address: topic(long, "key")},
		"subject takes 256":                                                                 {Address: topic("a", long)},
		"header name takes 256":                                                             {Address: address, Headers: map[string]string{long: ""}},
		"Content-Type takes 256":                                                            {Address: address, Headers: map[string]string{"Content-Type": long}},
		"the headers take":                                                                  {Address: address, Headers: map[string]string{"big": strings.Repeat(long, 512)}},
		"unknown address type":                                                              {Address: &arkepb.Address{Name: "a", Subjects: []string{"b"}, Type: 9}},
	} {
		_, err := c.producer.PublishOne(c.ctx, message)
		expectStatus(t, err, codes.InvalidArgument, fragment)
	}
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: stream})
	expectStatus(t, err, codes.NotFound, "does not exist")
	_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: address, Body: make([]byte, 4<<20)})
	expectStatus(t, err, codes.ResourceExhausted, "")
	c.publishMessage(&arkepb.Message{Address: address, Headers: map[string]string{"fits": strings.Repeat("x", 119<<10)}})
}

// The routing cases end with a message that every source takes, which proves
// that nothing else came before it.

func topicRouting(t *testing.T, f fixture) {
	c, name := f.client(t), unique()
	keys := []string{"", "a", "a.b", "a.b.c", "a.c", "a..c", "b.c", "a b.>"}
	want := map[string][]string{
		"#":     keys,
		"*":     {"a"},
		"a.*":   {"a.b", "a.c"},
		"a.#":   {"a", "a.b", "a.b.c", "a.c", "a..c"},
		"a.#.c": {"a.b.c", "a.c", "a..c"},
		"#.c":   {"a.b.c", "a.c", "a..c", "b.c"},
		"*.>":   {"a b.>"},
	}
	calls := make(map[string]*call)
	for pattern := range want {
		calls[pattern] = c.subscribe(temporary(topic(name, pattern, "the.end")))
	}
	for _, key := range append(keys, "the.end") {
		c.publish(topic(name, key), key)
	}
	for pattern, s := range calls {
		s.take(want[pattern]...)
		s.take("the.end")
	}
}

func directRouting(t *testing.T, f fixture) {
	c, name := f.client(t), unique()
	direct := func(subjects ...string) *arkepb.Address {
		return &arkepb.Address{Name: name, Type: arkepb.Address_QUEUE, Subjects: subjects}
	}
	source := temporary(direct("a.*"))
	s := c.subscribe(source)
	c.publish(direct("a.b"), "no wildcards here")
	c.publish(direct("a.*"), "literal")
	c.publish(topic("", source.Name), "by name")
	s.take("literal", "by name")
}

func filterRouting(t *testing.T, f fixture) {
	c, name := f.client(t), unique()
	subscribe := func(kind arkepb.Filter_MatchType) *call {
		source := temporary(&arkepb.Address{Name: name, Type: arkepb.Address_FILTER})
		source.Filters = []*arkepb.Filter{
			{Type: kind, Matches: []*arkepb.Match{{Name: "colour", Value: "red"}, {Name: "size", Value: "big"}}},
			{Matches: []*arkepb.Match{{Name: "end", Value: "yes"}, {Name: "x-ignored", Value: "by the broker"}}},
		}
		return c.subscribe(source)
	}
	all, either := subscribe(arkepb.Filter_ALL), subscribe(arkepb.Filter_ANY)
	for i, headers := range []map[string]string{
		nil, {"colour": "blue"}, {"colour": "red"}, {"colour": "red", "size": "big", "extra": ""}, {"end": "yes"},
	} {
		address := &arkepb.Address{Name: name, Type: arkepb.Address_FILTER, Subjects: []string{"any"}}
		c.publishMessage(&arkepb.Message{Address: address, Headers: headers, Body: []byte(strconv.Itoa(i))})
	}
	all.take("3", "4")
	either.take("2", "3", "4")
}

func parentRouting(t *testing.T, f fixture) {
	c := f.client(t)
	root, middle, child := topic(unique()), topic(unique(), "a.#"), topic(unique(), "*.b")
	middle.ParentAddress, child.ParentAddress = root, middle
	s := c.subscribe(temporary(child))
	for _, key := range []string{"a.c", "c.b", "a.b"} {
		c.publish(topic(root.Name, key), key)
	}
	s.take("a.b")
}

func unlistedBindingsGo(t *testing.T, f fixture) {
	c, name := f.client(t), unique()
	source := temporary(topic(name, "old/% key", "kept"))
	c.declare(source)
	source.Address = topic(name, "kept", "new")
	s := c.subscribe(source)
	for _, key := range []string{"old/% key", "kept", "new"} {
		c.publish(topic(name, key), key)
	}
	s.take("kept", "new")
}

func otherSettingsAreTolerated(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	c.declare(source)
	c.publish(source.Address, "kept")
	source.Name += ".quorum"
	source.Address.Type, source.Address.AutoDelete = arkepb.Address_QUEUE, true
	c.subscribe(source).take("kept")
}
