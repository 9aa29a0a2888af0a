package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Where right replies vary, one contestant's sample may hold a rare kind that
// another's lacks. A difference then counts only if both samples have minSample
// replies, and it shows in one of every tellingShare.
const (
	minSample    = 40
	tellingShare = 4
)

// tellingEmpties is how many empty replies a sample that has none would have
// had at another's rate, before that rate counts as more than chance.
const tellingEmpties = 12

// Replies is a tally of the replies that were sampled throughout an entry's rounds.
type Replies struct {
	// Alike is set if every reply answered the same request.
	Alike  bool  `json:"alike,omitempty"`
	Read   int64 `json:"read"`
	Empty  int64 `json:"empty,omitempty"`
	Broken int64 `json:"broken,omitempty"` // those that are not of the method's type
	// Fields is by path, such as "items.price".
	Fields map[string]Field `json:"fields,omitempty"`
	// Streams counts every stream of the server's, unless the clock ends them.
	Streams Streams `json:"streams,omitzero"`
}

// A Field is what the sampled replies had at one path.
type Field struct {
	Present int64 `json:"present"`
	// Value is a digest of the commonest value, and Same is how many replies had it.
	Value string `json:"value"`
	Same  int64  `json:"same"`
}

// AddReplies takes the tally of one round, which may be nil.
func (e *Entry) AddReplies(round *Replies) {
	e.Replies = addReplies(e.Replies, round)
}

// AddStepReplies takes one round's tally of each step.
func (e *Entry) AddStepReplies(round map[string]*Replies) {
	for step, tally := range round {
		if e.StepReplies == nil {
			e.StepReplies = map[string]*Replies{}
		}
		e.StepReplies[step] = addReplies(e.StepReplies[step], tally)
	}
}

// addReplies adds round to sum and returns it. Either may be nil.
func addReplies(sum, round *Replies) *Replies {
	if round == nil {
		return sum
	}
	if sum == nil {
		sum = &Replies{Alike: round.Alike}
	}
	sum.Streams.add(round.Streams)
	sum.Read += round.Read
	sum.Empty += round.Empty
	sum.Broken += round.Broken
	if sum.Fields == nil {
		sum.Fields = map[string]Field{}
	}
	for path, added := range round.Fields {
		field := sum.Fields[path]
		field.Present += added.Present
		switch {
		case added.Value == field.Value:
			field.Same += added.Same
		case added.Same > field.Same:
			field.Value, field.Same = added.Value, added.Same
		}
		sum.Fields[path] = field
	}
	return sum
}

// varying lists the paths at which the replies were not all the same.
func (r *Replies) varying() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Fields)), func(path string) bool { return r.Fields[path].Same == r.Read })
}

// tells reports whether it is more than chance that count of r's replies are unlike all of model's.
func (r *Replies) tells(count int64, model *Replies) bool {
	if r.Alike && len(model.varying()) == 0 {
		return count > 0
	}
	return min(r.Read, model.Read) >= minSample && count*tellingShare >= r.Read
}

// stuck reports whether r nearly always has one value at path, where model's
// answers to the same varied requests mostly have others.
func (r *Replies) stuck(path string, model *Replies) bool {
	ours, theirs := r.Fields[path], model.Fields[path]
	varied := !r.Alike && !r.Streams.Alike && min(r.Read, model.Read) >= minSample
	return varied && ours.Same*20 >= r.Read*19 && theirs.Present == model.Read && theirs.Same*5 <= model.Read*3
}

// departure names the first field in which r's replies are unlike anything that model sent.
func (r *Replies) departure(model *Replies) string {
	paths := slices.Concat(slices.Sorted(maps.Keys(model.Fields)), slices.Sorted(maps.Keys(r.Fields)))
	for _, path := range paths {
		ours, theirs := r.Fields[path], model.Fields[path]
		// Unless their value is our commonest, it is in no more than half of our replies.
		unlike := max(ours.Same, r.Read-ours.Same)
		if ours.Value == theirs.Value {
			unlike = r.Read - ours.Same
		}
		switch missing := r.Read - ours.Present; {
		case theirs.Present == model.Read && r.tells(missing, model):
			return fmt.Sprintf("%s is missing from %d of the %d replies sampled", path, missing, r.Read)
		case theirs.Present == 0 && r.tells(ours.Present, model):
			return fmt.Sprintf("%s is extra in %d of the %d replies sampled", path, ours.Present, r.Read)
		case theirs.Same == model.Read && r.tells(unlike, model):
			return fmt.Sprintf("%s has another value in %d of the %d replies sampled", path, unlike, r.Read)
		case r.stuck(path, model):
			return fmt.Sprintf("%s has one value in %d of the %d replies sampled, whatever the request", path, ours.Same, r.Read)
		}
	}
	return ""
}

// wrongReplies says what is wrong with an entry's replies, or returns nothing.
func (s *Scenario) wrongReplies(entry *Entry) string {
	if reason := s.inSomeStep(entry, (*Scenario).wrongReplies); reason != "" {
		return reason
	}
	if reason := s.hollowReplies(entry); reason != "" {
		return reason
	}
	model := s.firstToReply()
	if model == nil || model == entry {
		return ""
	}
	differs := "its reply differs from that of " + model.Contestant
	if entry.Replies != nil && model.Replies != nil {
		departure := cmp.Or(entry.Replies.Streams.departure(model.Replies.Streams), entry.Replies.departure(model.Replies))
		if departure != "" {
			return differs + ": " + departure
		}
	}
	// The digests of first replies are all that other generators and older results have.
	steady := entry.Reply != "" && model.Reply != "" && !model.replyVaries()
	if steady && (entry.Reply != model.Reply || entry.ReplyVaries) {
		return differs
	}
	return ""
}

// inSomeStep puts a question about replies to each step of a load with
// scenarios as if it were a scenario of its own, and returns the first answer.
func (s *Scenario) inSomeStep(entry *Entry, ask func(*Scenario, *Entry) string) string {
	for _, step := range slices.Sorted(maps.Keys(entry.StepReplies)) {
		var alone Scenario
		own := &Entry{Contestant: entry.Contestant, Replies: entry.StepReplies[step]}
		for _, e := range s.Entries {
			if e == entry {
				alone.Entries = append(alone.Entries, own)
			} else {
				alone.Entries = append(alone.Entries, &Entry{Contestant: e.Contestant, Replies: e.StepReplies[step]})
			}
		}
		if answer := ask(&alone, own); answer != "" {
			return "in step " + step + ", " + answer
		}
	}
	return ""
}

// hollowReplies finds replies that are wrong in any contestant, the reference included.
func (s *Scenario) hollowReplies(entry *Entry) string {
	ours := entry.Replies
	if ours == nil {
		return ""
	}
	if ours.Broken > 0 {
		return fmt.Sprintf("%d of the %d replies sampled are not of the method's type", ours.Broken, ours.Read)
	}
	for _, other := range s.Entries {
		theirs := other.Replies
		neverEmpty := theirs != nil && theirs.Empty == 0 && theirs.Broken == 0
		if neverEmpty && ours.Empty > 0 && (ours.tells(ours.Empty, theirs) || ours.Empty*theirs.Read >= tellingEmpties*ours.Read) {
			return fmt.Sprintf("%d of the %d replies sampled are empty, and none of %s's are", ours.Empty, ours.Read, other.Contestant)
		}
	}
	return ""
}

// firstToReply returns the entry whose replies the others must match.
func (s *Scenario) firstToReply() *Entry {
	return find(s.Entries, func(e *Entry) bool { return (e.Reply != "" || e.Replies != nil) && s.hollowReplies(e) == "" })
}

// replyVaries reports whether the same request got different replies.
func (e *Entry) replyVaries() bool {
	return e.ReplyVaries || e.Replies != nil && e.Replies.Alike && len(e.Replies.varying()) > 0
}

// uncheckedReplies says what the comparison of replies had to leave out, if entry is its model.
func (s *Scenario) uncheckedReplies(entry *Entry) string {
	const mostNamed = 5
	if note := s.inSomeStep(entry, (*Scenario).uncheckedReplies); note != "" {
		return note
	}
	if entry != s.firstToReply() || !entry.replyVaries() {
		return ""
	}
	if entry.Replies == nil {
		return "its reply changes from round to round, so replies were not compared"
	}
	paths := entry.Replies.varying()
	if len(paths) == 0 {
		return ""
	}
	if len(paths) > mostNamed {
		paths = append(paths[:mostNamed], "others")
	}
	return "its reply changes, so these values were not compared: " + strings.Join(paths, ", ")
}
