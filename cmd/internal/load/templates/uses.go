package templates

import (
	"slices"
	"text/template"
	"text/template/parse"
)

// The fields of Variables that hold text from a feed or from a server.
const (
	rowField  = "Row"
	varsField = "Vars"
)

// Uses is what templates take from a feed's row and from saved variables.
type Uses struct {
	Row, Vars          bool
	Columns, Variables []string // those that are named outright
}

// Any reports whether a row or a variable is used.
func (u Uses) Any() bool { return u.Row || u.Vars }

// Add makes u cover other as well.
func (u *Uses) Add(other Uses) {
	u.Row, u.Vars = u.Row || other.Row, u.Vars || other.Vars
	u.Columns = union(u.Columns, other.Columns)
	u.Variables = union(u.Variables, other.Variables)
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// Uses returns what t takes from a row and from variables. t may be nil.
func (t *Template) Uses() Uses {
	if t == nil {
		return Uses{}
	}
	return t.uses
}

// collector gathers the Uses of a template and of those that it calls.
type collector struct {
	Uses
	called []string // each name once, since templates may call each other
}

func usesOf(t *template.Template) Uses {
	u := collector{called: []string{t.Name()}}
	for i := 0; i < len(u.called); i++ {
		if called := t.Lookup(u.called[i]); called != nil && called.Tree != nil {
			u.collect(called.Root)
		}
	}
	return u.Uses
}

func (u *collector) collect(node parse.Node) {
	switch n := node.(type) {
	case *parse.ListNode:
		if n != nil {
			for _, kid := range n.Nodes {
				u.collect(kid)
			}
		}
	case *parse.PipeNode:
		if n != nil {
			for _, command := range n.Cmds {
				u.collectCommand(command.Args)
			}
		}
	case *parse.ActionNode:
		u.collect(n.Pipe)
	case *parse.TemplateNode:
		u.collect(n.Pipe)
		if !slices.Contains(u.called, n.Name) {
			u.called = append(u.called, n.Name)
		}
	case *parse.ChainNode:
		u.collect(n.Node)
	case *parse.FieldNode, *parse.VariableNode:
		u.note(fieldPath(n))
	default:
		if branch := branchOf(n); branch != nil {
			u.collect(branch.Pipe)
			u.collect(branch.List)
			u.collect(branch.ElseList)
		}
	}
}

func (u *collector) collectCommand(args []parse.Node) {
	if len(args) >= 3 && args[0].String() == "index" {
		key, literal := args[2].(*parse.StringNode)
		if path := fieldPath(args[1]); literal && len(path) == 1 {
			u.note([]string{path[0], key.Text})
		}
	}
	for _, arg := range args {
		u.collect(arg)
	}
}

func (u *Uses) note(path []string) {
	if len(path) == 0 {
		return
	}
	name := path[1:min(len(path), 2)]
	switch path[0] {
	case rowField:
		u.Add(Uses{Row: true, Columns: name})
	case varsField:
		u.Add(Uses{Vars: true, Variables: name})
	}
}

// fieldPath returns the names in .A.B or $x.A.B, and nil for any other node.
func fieldPath(node parse.Node) []string {
	switch n := node.(type) {
	case *parse.FieldNode:
		return n.Ident
	case *parse.VariableNode:
		return n.Ident[1:]
	}
	return nil
}

func branchOf(node parse.Node) *parse.BranchNode {
	switch n := node.(type) {
	case *parse.IfNode:
		return &n.BranchNode
	case *parse.RangeNode:
		return &n.BranchNode
	case *parse.WithNode:
		return &n.BranchNode
	}
	return nil
}
