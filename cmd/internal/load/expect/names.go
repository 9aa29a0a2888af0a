package expect

import (
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// macroVariables holds the IDs of the identifiers that stand for a macro's
// variable. In reply.rows.all(row, row.id > 0), row is not the feed's row.
type macroVariables map[int64]bool

func macroVariablesOf(root ast.Expr) macroVariables {
	own := macroVariables{}
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			loop := e.AsComprehension()
			own.add(loop.IterVar(), loop.LoopStep())
			own.add(loop.AccuVar(), loop.Result()) // This is how optMap binds its variable.
		}
	}))
	return own
}

func (m macroVariables) add(name string, scope ast.Expr) {
	ast.PreOrderVisit(scope, ast.NewExprVisitor(func(e ast.Expr) {
		if e.AsIdent() == name {
			m[e.ID()] = true
		}
	}))
}

// outerName returns the name of the call's variable that e is, or else "".
func (m macroVariables) outerName(e ast.Expr) string {
	if m[e.ID()] {
		return ""
	}
	return e.AsIdent()
}

// columnOf returns the column that e reads, if e is row.name or row["name"].
func columnOf(e ast.Expr, own macroVariables) (name string, ok bool) {
	if e.Kind() == ast.SelectKind {
		field := e.AsSelect()
		return field.FieldName(), !field.IsTestOnly() && own.outerName(field.Operand()) == "row"
	}
	call := e.AsCall()
	if call.FunctionName() != operators.Index || own.outerName(call.Args()[0]) != "row" {
		return "", false
	}
	key, ok := call.Args()[1].AsLiteral().(types.String)
	return string(key), ok
}
