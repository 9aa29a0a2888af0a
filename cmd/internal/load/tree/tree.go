// Package tree holds a JSON, YAML or TOML document as one kind of tree that
// remembers lines and keeps every digit of a number. It knows nothing of what
// the document means.
package tree

import (
	"fmt"
	"strings"
)

// MaxDepth is the deepest nesting that a document may have.
const MaxDepth = 1000

// Kind is the JSON type of a Node.
type Kind uint8

// The kinds of Node.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "a list", "an object"}[k]
}

// Node is one value.
type Node struct {
	Kind Kind
	Line int    // from 1; the key's line for a member of an object
	Key  string // set on the members of an object
	Text string // a scalar's value, without quotes or escapes
	Kids []Node // members or elements, in document order
	// Bare is a scalar as YAML held it, without quotes, if its meaning depends on
	// where it is used: yes, True, 0644 or 0x1F.
	Bare string
}

// IsScalar reports whether n is a boolean, a number or a string.
func (n *Node) IsScalar() bool { return n.Kind == Bool || n.Kind == Number || n.Kind == String }

// Member returns the member of an object under key, or nil.
func (n *Node) Member(key string) *Node {
	for i := range n.Kids {
		if n.Kids[i].Key == key {
			return &n.Kids[i]
		}
	}
	return nil
}

// Error is a fault at a place in a document.
type Error struct {
	Line, Column int // Column is 0 when unknown
	Message      string
	// Before is the whole document that came first, if the fault is only in what follows it.
	Before *Node
}

func (e *Error) Error() string {
	if e.Column > 0 {
		return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message)
	}
	return fmt.Sprintf("%d: %s", e.Line, e.Message)
}

// JSON returns n as compact JSON. Unlike encoding/json it leaves <, > and &
// alone, because strings may hold template actions.
func (n *Node) JSON() string {
	var w writer
	w.value(n)
	return w.String()
}

// PlacedJSON returns n as JSON in which values stand on the lines they came
// from, taking the text to begin at line first. A fault that is found in the
// text later then points into the original document. A first of 0 gives one
// line. Unlike JSON, it keeps what is Bare for the next Parse.
func (n *Node) PlacedJSON(first int) string {
	w := writer{line: first, marks: true}
	w.value(n)
	return w.String()
}

type writer struct {
	strings.Builder
	line  int  // 0 writes everything on one line
	marks bool // write bare words so that Parse knows them again
}

func (w *writer) moveTo(line int) {
	for ; w.line > 0 && w.line < line; w.line++ {
		w.WriteByte('\n')
	}
}

func (w *writer) value(n *Node) {
	w.moveTo(n.Line)
	if n.Bare != "" && w.marks {
		w.WriteString(markBare(n.Bare))
		return
	}
	switch n.Kind {
	case Null:
		w.WriteString("null")
	case Bool, Number:
		w.WriteString(n.Text)
	case String:
		w.quote(n.Text)
	case Array:
		w.container(n, '[', ']')
	case Object:
		w.container(n, '{', '}')
	}
}

func (w *writer) container(n *Node, open, end byte) {
	w.WriteByte(open)
	for i := range n.Kids {
		kid := &n.Kids[i]
		if i > 0 {
			w.WriteByte(',')
		}
		if n.Kind == Object {
			w.moveTo(kid.Line)
			w.quote(kid.Key)
			w.WriteByte(':')
		}
		w.value(kid)
	}
	w.WriteByte(end)
}

func (w *writer) quote(s string) {
	w.WriteByte('"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			w.WriteByte('\\')
			w.WriteByte(c)
		case c == '\n':
			w.WriteString(`\n`)
		case c < ' ':
			fmt.Fprintf(w, `\u%04x`, c)
		default:
			w.WriteByte(c)
		}
	}
	w.WriteByte('"')
}

// invisible names white space that looks right in an editor but is not, on the
// line of a fault or the one before, where a YAML parser may first notice it.
func invisible(text string, faultLine int) string {
	lines := strings.Split(text, "\n")
	for n := min(faultLine, len(lines)); n > max(faultLine-2, 0); n-- {
		switch line := lines[n-1]; {
		case strings.Contains(line, "\u00a0"):
			return fmt.Sprintf(" (line %d has a no-break space)", n)
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab)", n)
		}
	}
	return ""
}

// Suggest returns `; did you mean "x"?` for the known name nearest to a
// misspelt one, or "" when none is near.
func Suggest(name string, known []string) string {
	const longestName = 200
	if len(name) > longestName {
		return ""
	}
	best, bestDistance := "", 2+len(name)/5
	for _, candidate := range known {
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, diagonal+1)
		}
	}
	return row[len(b)]
}
