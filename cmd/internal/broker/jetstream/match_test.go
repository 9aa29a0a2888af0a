package jetstream

import "testing"

// byDefinition is the rule as AMQP states it, in exponential time.
func byDefinition(pattern, subject []string) bool {
	switch {
	case len(pattern) == 0:
		return len(subject) == 0
	case pattern[0] == "#":
		return byDefinition(pattern[1:], subject) || len(subject) > 0 && byDefinition(pattern, subject[1:])
	}
	return len(subject) > 0 && (pattern[0] == "*" || pattern[0] == subject[0]) && byDefinition(pattern[1:], subject[1:])
}

func FuzzTopicMatch(f *testing.F) {
	for _, pattern := range []string{"", "#", "*", "#.#", "#.a.*", "a.#.b.#.a", "*.#.*", "a..b"} {
		for _, subject := range []string{"", "a", "a.b", "a.a.b", "a.b.b.a", "a..b", "#"} {
			f.Add(pattern, subject)
		}
	}
	f.Fuzz(func(t *testing.T, pattern, subject string) {
		if len(words(pattern))+len(words(subject)) > 20 {
			return
		}
		got := (&binding{Key: pattern}).matches("TOPIC", subject, nil)
		if want := byDefinition(words(pattern), words(subject)); got != want {
			t.Errorf("%q against %q: got %t", pattern, subject, got)
		}
	})
}
