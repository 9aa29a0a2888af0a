package jetstream

import (
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/arkepb"
)

// matches applies RabbitMQ's rules for an exchange of the given type.
func (b binding) matches(addressType, subject string, headers map[string]string) bool {
	switch addressType {
	case arkepb.Address_QUEUE.String():
		return b.Key == subject
	case arkepb.Address_FILTER.String():
		return b.Filter == nil || b.Filter.matches(headers)
	}
	return b.Key == subject || strings.ContainsAny(b.Key, "*#") && matchTopic(words(b.Key), words(subject))
}

func (f *filter) matches(headers map[string]string) bool {
	for name, want := range f.Headers {
		if strings.HasPrefix(name, "x-") {
			continue
		}
		if got, ok := headers[name]; (ok && got == want) == f.Any {
			return f.Any
		}
	}
	return !f.Any
}

// words gives the empty key no words at all, so that * does not match it.
func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// matchTopic lets * stand for one word and # for any number. It backtracks only
// to the latest #, so no pattern takes more than quadratic time.
func matchTopic(pattern, subject []string) bool {
	p, s, hash, resume := 0, 0, -1, 0
	for s < len(subject) {
		switch {
		case p < len(pattern) && pattern[p] == "#":
			hash, resume = p, s
			p++
		case p < len(pattern) && (pattern[p] == "*" || pattern[p] == subject[s]):
			p++
			s++
		case hash >= 0:
			resume++
			p, s = hash+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(word string) bool { return word != "#" })
}
