package expect

import (
	"regexp"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
)

var mixedEquality = regexp.MustCompile(`^found no matching overload for '_[=!]=_' applied to '\((u?int|double), (u?int|double)\)'`)

// typeCheck is env.Compile, except that it lets numbers of two types be tested
// for equality, as in reply.count == 2 for an unsigned field. CEL evaluates
// that correctly, but its checker wants one side inside dyn.
func typeCheck(env *cel.Env, expression string) (*cel.Ast, *cel.Issues) {
	mixed := map[int64]bool{}
	for {
		parsed, issues := env.Parse(expression)
		if issues.Err() != nil {
			return nil, issues
		}
		relax(parsed.NativeRep(), mixed)
		checked, issues := env.Check(parsed)
		known := len(mixed)
		for _, issue := range issues.Errors() {
			if mixedEquality.MatchString(issue.Message) {
				mixed[issue.ExprID] = true
			}
		}
		if len(mixed) == known {
			return checked, issues
		}
	}
}

// relax puts the right side of each of the given comparisons inside dyn.
func relax(parsed *ast.AST, comparisons map[int64]bool) {
	factory, unusedID := ast.NewExprFactory(), ast.MaxID(parsed)
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if comparisons[e.ID()] {
			call := e.AsCall()
			unusedID++
			right := factory.NewCall(unusedID, overloads.TypeConvertDyn, call.Args()[1])
			e.SetKindCase(factory.NewCall(e.ID(), call.FunctionName(), call.Args()[0], right))
		}
	}))
}
