package suite

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/shlex"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// A reader turns nodes into values and keeps the first mistake, so that the
// code that knows the file's shape need not check after every key.
type reader struct {
	file string
	err  error
}

func (r *reader) failf(n *tree.Node, format string, args ...any) {
	if r.err != nil {
		return
	}
	key := ""
	if n.Key != "" {
		key = n.Key + ": "
	}
	r.err = fmt.Errorf("%s:%d: %s%s", r.file, n.Line, key, fmt.Sprintf(format, args...))
}

// keys says what to do with each member that an object may have.
type keys map[string]func(*tree.Node)

func (r *reader) object(n *tree.Node, known keys) {
	if n.Kind != tree.Object {
		r.failf(n, "expected keys and values, found %s", n.Kind)
		return
	}
	for i := range n.Kids {
		member := &n.Kids[i]
		read, ok := known[member.Key]
		switch first := n.Member(member.Key); {
		case strings.HasPrefix(member.Key, "x-"): // a place for YAML anchors
		case !ok:
			r.failf(&tree.Node{Line: member.Line}, "unknown key %q%s", member.Key,
				tree.Suggest(member.Key, slices.Sorted(maps.Keys(known))))
		case first != member:
			r.failf(member, "already set on line %d", first.Line)
		default:
			read(member)
		}
	}
}

func (r *reader) list(n *tree.Node) []*tree.Node {
	if n.Kind != tree.Array || len(n.Kids) == 0 {
		r.failf(n, "expected a list with something in it")
		return nil
	}
	items := make([]*tree.Node, len(n.Kids))
	for i := range n.Kids {
		items[i] = &n.Kids[i]
	}
	return items
}

func (r *reader) text(n *tree.Node) string {
	if !n.IsScalar() || strings.TrimSpace(n.Text) == "" {
		r.failf(n, "expected text, found %s", describe(n))
	}
	return n.Text
}

func (r *reader) choice(n *tree.Node, choices []string) string {
	text := r.text(n)
	if !slices.Contains(choices, text) {
		r.failf(n, "%q is not one of %s", text, strings.Join(choices, ", "))
	}
	return text
}

func (r *reader) count(n *tree.Node, most int) int {
	count, err := strconv.Atoi(n.Text)
	if err != nil || count < 1 || count > most {
		r.failf(n, "expected a whole number from 1 to %d, found %s", most, describe(n))
		return 1
	}
	return count
}

func (r *reader) duration(n *tree.Node, least time.Duration) time.Duration {
	duration, err := time.ParseDuration(n.Text)
	if err != nil || duration < least {
		r.failf(n, "expected a duration such as 500ms or 2s, of at least %v, found %s", least, describe(n))
	}
	return duration
}

func (r *reader) size(n *tree.Node) int {
	size, err := humanize.ParseBytes(n.Text)
	if err != nil || size > maxSize {
		r.failf(n, "expected a size such as 512 or 8KiB, of at most %d MiB, found %s", maxSize>>20, describe(n))
		return 0
	}
	return int(size)
}

// command reads a list of arguments, or a line that it splits as a shell would.
func (r *reader) command(n *tree.Node, placeholders []string) Command {
	var command Command
	if n.Kind == tree.Array {
		for _, word := range r.list(n) {
			command = append(command, r.text(word))
		}
	} else if words, err := shlex.Split(r.text(n)); err != nil || len(words) == 0 {
		r.failf(n, "expected a command with its quotes closed")
	} else {
		command = words
	}
	if err := command.check(placeholders); err != nil {
		r.failf(n, "%v", err)
	}
	return command
}

func describe(n *tree.Node) string {
	if n.IsScalar() {
		return strconv.Quote(n.Text)
	}
	return n.Kind.String()
}
