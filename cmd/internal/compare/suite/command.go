package suite

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// The placeholders of a scenario's data.
const (
	textPlaceholder  = "${text}"
	bytesPlaceholder = "${bytes}"
)

var (
	serverPlaceholders = []string{"address", "port", "pprof", "godwit"}
	clientPlaceholders = slices.Concat(serverPlaceholders,
		[]string{"call", "request", "config", "connections", "concurrency", "size", "rps", "warmup", "duration"})

	placeholder = regexp.MustCompile(`\$\{([^}]*)\}`)
)

// A Command is a program and its arguments, which may hold ${placeholders}.
// No shell reads it, so a value stays inside its argument whatever it holds.
type Command []string

// Uses reports whether the command holds a placeholder.
func (c Command) Uses(name string) bool {
	return slices.ContainsFunc(c, func(word string) bool { return strings.Contains(word, "${"+name+"}") })
}

// Expand fills in the placeholders.
func (c Command) Expand(values map[string]string) []string {
	words := make([]string, len(c))
	for i, word := range c {
		words[i] = placeholder.ReplaceAllStringFunc(word, func(match string) string {
			return values[match[len("${"):len(match)-len("}")]]
		})
	}
	return words
}

func (c Command) check(known []string) error {
	for _, word := range c {
		if slices.Contains([]string{"&&", "||", "|", ">", "<", "&", "2>&1"}, word) {
			return fmt.Errorf("%q needs a shell; write sh -c '...'", word)
		}
		for _, match := range placeholder.FindAllStringSubmatch(word, -1) {
			if !slices.Contains(known, match[1]) {
				return fmt.Errorf("unknown placeholder %s%s", match[0], tree.Suggest(match[1], known))
			}
		}
	}
	return nil
}
