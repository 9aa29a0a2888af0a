package replies

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// A server gives the reply to its nth call.
type server func(n int) *typepb.Type

func steady(int) *typepb.Type {
	return &typepb.Type{Name: "item", Fields: []*typepb.Field{{Name: "a", Number: 1}, {Name: "b", Number: 2}}}
}

// stamped has an ID in each reply, and a number that is sometimes zero.
func stamped(n int) *typepb.Type {
	reply := steady(n)
	reply.Edition = fmt.Sprint("id-", n)
	reply.Fields[0].OneofIndex = int32(n % 1009)
	return reply
}

// spoiled is base with a change to the replies that when picks.
func spoiled(base server, when func(n int) bool, change func(*typepb.Type)) server {
	return func(n int) *typepb.Type {
		reply := base(n)
		if when(n) {
			change(reply)
		}
		return reply
	}
}

func afterFive(n int) bool { return n >= 5 }

func decode(wire []byte) (proto.Message, error) {
	reply := new(typepb.Type)
	return reply, proto.Unmarshal(wire, reply)
}

// round makes 3,000 calls in 300 ms.
func round(t *testing.T, name string, s server, alike bool) *result.Entry {
	t.Helper()
	watch := NewWatch()
	for n := range 3000 {
		wire, err := proto.Marshal(s(n))
		if err != nil {
			t.Fatal(err)
		}
		watch.observe(wire, time.Duration(n)*100*time.Microsecond)
	}
	entry := &result.Entry{Contestant: name}
	entry.AddReplies(watch.Tally(decode, alike))
	return entry
}

func TestWrongRepliesAreFoundAnywhereInARound(t *testing.T) {
	once := func(n int) bool { return n == 2345 }
	lastThird := func(n int) bool { return n > 1900 }
	empty := (*typepb.Type).Reset
	renumber := func(r *typepb.Type) { r.Fields[1].Number = 3 }
	for _, c := range []struct {
		name         string
		main, branch server
		alike        bool
		want         string
	}{
		{"the same", steady, steady, true, ""},
		{"both with IDs", stamped, func(n int) *typepb.Type { return stamped(n + 77_000) }, true, ""},
		{"empty after five", steady, spoiled(steady, afterFive, empty), true, "are empty"},
		{"one wrong value", steady, spoiled(steady, once, renumber), true, "fields.number has another value in 1 of"},
		{"IDs, and empty after five", stamped, spoiled(stamped, afterFive, empty), true, "are empty"},
		{"IDs, and a wrong value later", stamped, spoiled(stamped, lastThird, renumber), true, "fields.number has another value"},
		{"varied requests, and no ID", stamped, spoiled(stamped, afterFive, func(r *typepb.Type) { r.Edition = "" }), false, "edition is missing"},
		{"varied requests, and a rare reply", steady, spoiled(steady, once, renumber), false, ""},
		{"varied requests, and one reply in 20 empty", stamped, spoiled(stamped, func(n int) bool { return n%1000 < 50 }, empty), false, "are empty"},
		{"varied requests, and one answer to all", stamped, spoiled(stamped, afterFive, func(r *typepb.Type) { r.Edition = "x" }), false, "edition has one value"},
		{"an extra field", steady, spoiled(steady, afterFive, func(r *typepb.Type) { r.Oneofs = []string{"x"} }), true, "oneofs is extra"},
	} {
		main, branch := round(t, "main", c.main, c.alike), round(t, "branch", c.branch, c.alike)
		scenario := &result.Scenario{Entries: []*result.Entry{main, branch}}
		warnings := strings.Join(scenario.Warnings(branch), "; ")
		if !scenario.Sound(main) || scenario.Sound(branch) != (c.want == "") || !strings.Contains(warnings, c.want) {
			t.Errorf("%s: main: %q; branch: %q, want %q", c.name, scenario.Warnings(main), warnings, c.want)
		}
	}
}

func TestAReferenceThatTurnsEmptyIsTheOneBlamed(t *testing.T) {
	main, branch := round(t, "main", spoiled(steady, afterFive, (*typepb.Type).Reset), true), round(t, "branch", steady, true)
	scenario := &result.Scenario{Entries: []*result.Entry{main, branch}}
	if scenario.Sound(main) || !scenario.Sound(branch) {
		t.Errorf("main: %q; branch: %q", scenario.Warnings(main), scenario.Warnings(branch))
	}
}

func TestRepliesOfAnotherTypeAreWrong(t *testing.T) {
	watch := NewWatch()
	watch.Observe(nil)
	watch.Observe([]byte("<html>"))
	entry := new(result.Entry)
	entry.AddReplies(watch.Tally(decode, true))
	scenario := &result.Scenario{Entries: []*result.Entry{entry}}
	if scenario.Sound(entry) {
		t.Errorf("sound, with %+v", entry.Replies)
	}
}

func TestAWatchHoldsABoundedSample(t *testing.T) {
	watch := NewWatch()
	reply := make([]byte, 1<<20)
	for n := range 300 {
		copy(reply, fmt.Sprint(n))
		watch.observe(reply, time.Duration(n)*time.Second)
	}
	if held := watch.even.size + watch.odd.size; held > 2*maxSampleBytes+len(reply) {
		t.Errorf("it holds %d MiB", held>>20)
	}
}

func TestStreamsCutShortAreWrong(t *testing.T) {
	for _, c := range []struct {
		alike    bool
		messages int64
		sound    bool
	}{{true, 10_000, true}, {true, 9_990, false}, {false, 9_500, true}, {false, 2_000, false}, {false, 0, false}} {
		main, branch := round(t, "main", steady, false), round(t, "branch", steady, false)
		main.Replies.Streams = result.Streams{Alike: c.alike, Count: 1000, Messages: 10_000}
		branch.Replies.Streams = result.Streams{Alike: c.alike, Count: 1000, Messages: c.messages}
		scenario := &result.Scenario{Entries: []*result.Entry{main, branch}}
		if scenario.Sound(branch) != c.sound {
			t.Errorf("%+v: %q", c, scenario.Warnings(branch))
		}
	}
}
