package tree

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// ParseTOML reads a TOML document. A failure is an *Error.
func ParseTOML(text string) (*Node, error) {
	var document map[string]any
	if err := toml.Unmarshal([]byte(text), &document); err != nil {
		fault := &Error{Line: 1, Message: "invalid TOML: " + strings.TrimPrefix(err.Error(), "toml: ")}
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			fault.Line, fault.Column = placed.Position()
			fault.Message += invisible(strings.ReplaceAll(text, "\t", " "), fault.Line) // TOML allows tabs
		}
		return nil, fault
	}
	n := findTOMLLines(text).convert(document, "", 1)
	return &n, nil
}

// tomlLines maps the path of a key to the line that first names it. The
// decoder reports places only for its own errors.
type tomlLines map[string]int

func findTOMLLines(text string) tomlLines {
	lines := tomlLines{}
	tableArrays := map[string]int{} // path -> elements so far
	var parser unstable.Parser
	parser.Reset([]byte(text))
	table, line, counted := "", 1, 0
	for parser.NextExpression() {
		expression := parser.Expression()
		path := ""
		if expression.Kind == unstable.KeyValue {
			path = table
		}
		for keys := expression.Key(); keys.Next(); {
			if at := int(keys.Node().Raw.Offset); at > counted {
				line += strings.Count(text[counted:at], "\n")
				counted = at
			}
			path += "\x00" + string(keys.Node().Data)
			lines[path] = cmp.Or(lines[path], line)
			if keys.IsLast() && expression.Kind == unstable.ArrayTable {
				tableArrays[path]++
			}
			if count := tableArrays[path]; count > 0 {
				path += "\x00" + strconv.Itoa(count-1)
				lines[path] = cmp.Or(lines[path], line)
			}
		}
		if expression.Kind != unstable.KeyValue {
			table = path
		}
	}
	return lines
}

func (l tomlLines) convert(value any, path string, parentLine int) Node {
	n := Node{Kind: String, Line: cmp.Or(l[path], parentLine)}
	switch v := value.(type) {
	case map[string]any:
		n.Kind = Object
		for key, member := range v {
			kid := l.convert(member, path+"\x00"+key, n.Line)
			kid.Key = key
			n.Kids = append(n.Kids, kid)
		}
		slices.SortFunc(n.Kids, func(a, b Node) int { return cmp.Or(a.Line-b.Line, strings.Compare(a.Key, b.Key)) })
	case []any:
		n.Kind = Array
		for i, element := range v {
			n.Kids = append(n.Kids, l.convert(element, path+"\x00"+strconv.Itoa(i), n.Line))
		}
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(v)
	case int64:
		n.Kind, n.Text = Number, strconv.FormatInt(v, 10)
	case float64:
		n.Kind, n.Text = floatValue(v)
	case time.Time:
		n.Text = v.Format(time.RFC3339Nano)
	default: // strings, and local dates and times
		n.Text = fmt.Sprint(v)
	}
	return n
}
