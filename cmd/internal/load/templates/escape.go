package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"text/template"
	"text/template/parse"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// A template that uses a row or a variable prints text that its author did not
// write. Each of its actions is therefore escaped for the place in the JSON at
// which it stands, so that no value can end a string or add a field.
type position string

// The positions, which are also the names of the functions that escape for them.
const (
	inString    position = "_inString"    // "Bearer {{.Vars.token}}"
	wholeString position = "_wholeString" // "{{.Vars.id}}"; a list or an object replaces the string
	outside     position = "_outside"     // {"count": {{.Row.count}}}
)

// jsonFunctions return JSON, which needs no escaping outside a string.
var jsonFunctions = []string{"toJson", "toRawJson", "toPrettyJson", "mustToJson", "mustToRawJson", "mustToPrettyJson", "quote"}

var errNoValue = errors.New("it has no value")

// valueError is reported without the name of the function that found it,
// which the template's author did not write.
type valueError struct{ error }

func escapeFunctions() template.FuncMap {
	functions := template.FuncMap{}
	for _, at := range []position{inString, wholeString, outside} {
		functions[string(at)] = func(action string, value any) (string, error) {
			text, err := at.appendValue(nil, value)
			if err != nil {
				return "", &valueError{fmt.Errorf("{{%s}}: %w", action, err)}
			}
			return string(text), nil
		}
	}
	return functions
}

func (at position) appendValue(out []byte, value any) ([]byte, error) {
	var text string
	switch v := value.(type) {
	case nil:
		return out, errNoValue
	case string:
		text = v
	case int64:
		text = strconv.FormatInt(v, 10)
	case float64:
		// Package fmt would write 1234567 as 1.234567e+06.
		encoded, err := json.Marshal(v)
		if err != nil {
			return out, err
		}
		text = string(encoded)
	case []any, []string, map[string]any:
		encoded, err := json.Marshal(v)
		if at != inString || err != nil {
			return append(out, encoded...), err
		}
		text = string(encoded)
	default:
		text = fmt.Sprint(v)
	}
	switch {
	case at == inString:
		return appendEscaped(out, text), nil
	case at == outside && (tree.IsNumber(text) || text == "true" || text == "false"):
		return append(out, text...), nil
	}
	return append(appendEscaped(append(out, '"'), text), '"'), nil
}

func appendEscaped(out []byte, text string) []byte {
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			out = append(out, '\\', c)
		case c < ' ':
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = append(out, c)
		}
	}
	return out
}

// escaper follows the JSON around the actions of one template.
type escaper struct {
	quoted    bool // inside a string
	opened    bool // its quote is the last byte so far
	backslash bool
}

func (e *escaper) list(list *parse.ListNode) error {
	if list == nil {
		return nil
	}
	for i, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.TextNode:
			e.text(n.Text)
			continue
		case *parse.ActionNode:
			e.action(n, list.Nodes[:i], list.Nodes[i+1:])
		case *parse.TemplateNode:
			return errors.New("template and block cannot be used beside .Row or .Vars")
		}
		e.opened = false
		if branch := branchOf(node); branch != nil {
			other := *e
			if err := errors.Join(e.list(branch.List), other.list(branch.ElseList)); err != nil {
				return err
			}
			if e.quoted != other.quoted {
				return errors.New("a JSON string must end in the if, range or with in which it begins")
			}
			e.opened = false
		}
	}
	return nil
}

func (e *escaper) text(text []byte) {
	for _, c := range text {
		e.opened = false
		switch {
		case e.backslash:
			e.backslash = false
		case c == '\\':
			e.backslash = true
		case c == '"':
			e.quoted = !e.quoted
			e.opened = e.quoted
		}
	}
}

func (e *escaper) action(n *parse.ActionNode, before, after []parse.Node) {
	last := n.Pipe.Cmds[len(n.Pipe.Cmds)-1].Args[0]
	printsNothing := len(n.Pipe.Decl) > 0
	if printsNothing || !e.quoted && slices.Contains(jsonFunctions, last.String()) {
		return
	}
	at := outside
	if e.quoted {
		at = inString
	}
	if e.opened && len(after) > 0 {
		opening := before[len(before)-1].(*parse.TextNode)
		closing, isText := after[0].(*parse.TextNode)
		if isText && bytes.HasPrefix(closing.Text, []byte{'"'}) {
			opening.Text, closing.Text = opening.Text[:len(opening.Text)-1], closing.Text[1:]
			at, e.quoted = wholeString, false
		}
	}
	function := parse.NewIdentifier(string(at)).SetPos(n.Pos)
	source := &parse.StringNode{NodeType: parse.NodeString, Pos: n.Pos, Quoted: strconv.Quote(n.Pipe.String()), Text: n.Pipe.String()}
	n.Pipe.Cmds = append(n.Pipe.Cmds, &parse.CommandNode{NodeType: parse.NodeCommand, Pos: n.Pos, Args: []parse.Node{function, source}})
}
