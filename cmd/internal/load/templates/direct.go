package templates

import (
	"bytes"
	"text/template/parse"
)

// direct is an escaped template of nothing but text, {{.Row.x}} and
// {{.Vars.x}}. Most steps have such templates, and text/template's reflection
// would cost them more than the rest of the request (BenchmarkRender).
type direct []piece

// piece is text, or else one value.
type piece struct {
	text       []byte
	field, key string
	at         position
}

// newDirect returns nil unless the template is that simple.
func newDirect(root *parse.ListNode) direct {
	var d direct
	for _, node := range root.Nodes {
		if text, ok := node.(*parse.TextNode); ok {
			d = append(d, piece{text: text.Text})
			continue
		}
		action, ok := node.(*parse.ActionNode)
		if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) != 2 || len(action.Pipe.Cmds[0].Args) != 1 {
			return nil
		}
		field, ok := action.Pipe.Cmds[0].Args[0].(*parse.FieldNode)
		if !ok || len(field.Ident) != 2 || field.Ident[0] != rowField && field.Ident[0] != varsField {
			return nil
		}
		at := position(action.Pipe.Cmds[1].Args[0].String())
		if at != inString && at != wholeString && at != outside {
			return nil
		}
		d = append(d, piece{field: field.Ident[0], key: field.Ident[1], at: at})
	}
	return d
}

// render reports false if a value is at fault, which text/template then places.
func (d direct) render(out *bytes.Buffer, v *Variables) bool {
	text := out.AvailableBuffer()
	for i := range d {
		var err error
		switch p := &d[i]; p.field {
		case rowField:
			text, err = p.at.appendValue(text, v.Row[p.key])
		case varsField:
			text, err = p.at.appendValue(text, v.Vars[p.key])
		default:
			text = append(text, p.text...)
		}
		if err != nil {
			return false
		}
	}
	out.Write(text)
	return true
}
