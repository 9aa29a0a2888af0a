// Package expect compiles the CEL expressions of expect and save against a
// schema, and evaluates them on the replies of calls. It makes no call itself.
package expect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// MaxChecks bounds the expressions of one step.
const MaxChecks = 64

// varsPrefix starts the name of a saved variable. Each is declared on its own,
// so that it has the type of the expression that saved it.
const varsPrefix = "vars."

// Scope is the variables that have been saved before some step.
type Scope struct {
	methods []protoreflect.MethodDescriptor
	saved   map[string]*cel.Type
}

// Fork returns a Scope whose later saves do not reach s.
func (s *Scope) Fork() *Scope {
	return &Scope{methods: slices.Clone(s.methods), saved: maps.Clone(s.saved)}
}

// Saved returns the names of the variables, sorted.
func (s *Scope) Saved() []string { return slices.Sorted(maps.Keys(s.saved)) }

// Step is what Compile needs to know of a step.
type Step struct {
	Method   protoreflect.MethodDescriptor
	Codec    *payload.Codec
	Expect   []string
	Save     []config.Save
	TextRows bool // every value of the row is a string
}

// Checks is the compiled expressions of one step. It is safe for concurrent use.
type Checks struct {
	List     []Check  // the expectations, then the saves
	UsesRow  bool     // some expression reads the row
	Columns  []string // the columns that they name
	Metadata bool     // some expression reads the server's metadata

	method      protoreflect.MethodDescriptor
	codec       *payload.Codec
	adapter     types.Adapter
	keepsAll    bool // some expression reads replies
	judgesCalls bool // some expectation reads the status
}

// Check is one expression.
type Check struct {
	Expression string
	Save       string // the variable, or "" for an expectation

	program     cel.Program
	readsStatus bool
	readsReply  bool
	eachMessage bool // it is evaluated for every message of a stream
}

// Compile type-checks a step's expressions and adds its saves to s. It returns
// nil for a step that has none.
func (s *Scope) Compile(step Step) (*Checks, error) {
	count := len(step.Expect) + len(step.Save)
	if count == 0 {
		return nil, nil
	}
	if count > MaxChecks {
		return nil, fmt.Errorf("%d expressions are more than the limit of %d for a step", count, MaxChecks)
	}
	s.methods = append(s.methods, step.Method)
	env, err := s.env(&step)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be used in expressions: %w", err)
	}
	c := &Checks{method: step.Method, codec: step.Codec, adapter: env.CELTypeAdapter()}
	for _, expression := range step.Expect {
		kind, err := c.add(env, Check{Expression: expression})
		if err == nil && !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
			err = fmt.Errorf("it must be true or false, but its type is %s", kind)
		}
		if err != nil {
			return nil, fmt.Errorf("expect %q: %w", expression, err)
		}
	}
	if s.saved == nil {
		s.saved = map[string]*cel.Type{}
	}
	for _, save := range step.Save {
		s.saved[save.Name], err = c.add(env, Check{Expression: save.Expression, Save: save.Name})
		if err != nil {
			return nil, fmt.Errorf("save %s: %w", save.Name, err)
		}
	}
	return c, nil
}

func (s *Scope) env(step *Step) (*cel.Env, error) {
	files := map[string]protoreflect.FileDescriptor{}
	for _, method := range s.methods {
		addFile(files, method.ParentFile())
	}
	if err := allowInAny(files); err != nil {
		return nil, err
	}
	reply := cel.ObjectType(string(step.Method.Output().FullName()))
	textMap, row := cel.MapType(cel.StringType, cel.StringType), cel.MapType(cel.StringType, cel.DynType)
	if step.TextRows {
		row = textMap
	}
	options := []cel.EnvOption{
		cel.Container(string(step.Method.Output().ParentFile().Package())),
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), cel.ExtendedValidations(),
		ext.Strings(), ext.Encoders(), ext.Lists(), ext.Math(), ext.Sets(),
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		options = append(options, cel.TypeDescs(files[path]))
	}
	options = append(options,
		cel.Variable("reply", reply), cel.Variable("replies", cel.ListType(reply)),
		cel.Variable("request", cel.ObjectType(string(step.Method.Input().FullName()))),
		cel.Variable("status", cel.StringType), cel.Variable("status.code", cel.IntType), cel.Variable("status.message", cel.StringType),
		cel.Variable("metadata", textMap), cel.Variable("headers", textMap), cel.Variable("trailers", textMap),
		cel.Variable("row", row))
	for name, kind := range s.saved {
		options = append(options, cel.Variable(varsPrefix+name, kind))
	}
	return cel.NewEnv(options...)
}

func addFile(files map[string]protoreflect.FileDescriptor, file protoreflect.FileDescriptor) {
	if files[file.Path()] != nil || file.IsPlaceholder() {
		return
	}
	files[file.Path()] = file
	for i := range file.Imports().Len() {
		addFile(files, file.Imports().Get(i).FileDescriptor)
	}
}

// add compiles check into c and returns the type of its value.
func (c *Checks) add(env *cel.Env, check Check) (*cel.Type, error) {
	checked, issues := typeCheck(env, check.Expression)
	if issues.Err() != nil {
		return nil, c.explain(issues.Errors()[0])
	}
	var err error
	needsEnd := false
	root := checked.NativeRep().Expr()
	own := macroVariablesOf(root)
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(e ast.Expr) {
		switch own.outerName(e) {
		case "reply":
			check.readsReply = true
		case "replies":
			c.keepsAll, needsEnd = true, true
		case "status", "status.code", "status.message":
			check.readsStatus, needsEnd = true, true
		case "metadata", "headers", "trailers":
			c.Metadata, needsEnd = true, true
		case "row":
			c.UsesRow = true
		}
		if column, ok := columnOf(e, own); ok {
			c.Columns = append(c.Columns, column)
		}
		err = errors.Join(err, checkStatusNames(e, own))
	}))
	if err != nil {
		return nil, err
	}
	check.program, err = env.Program(checked, cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, err
	}
	check.eachMessage = c.method.IsStreamingServer() && check.Save == "" && check.readsReply && !needsEnd
	c.judgesCalls = c.judgesCalls || check.readsStatus && check.Save == ""
	c.List = append(c.List, check)
	return checked.OutputType(), nil
}

func (c *Checks) explain(issue *cel.Error) error {
	message, _, _ := strings.Cut(issue.Message, " (in container")
	if field, ok := strings.CutPrefix(message, "undefined field '"); ok {
		fields := c.method.Output().Fields()
		names := make([]string, fields.Len())
		for i := range names {
			names[i] = string(fields.Get(i).Name())
		}
		message += tree.Suggest(strings.TrimSuffix(field, "'"), names)
	}
	if message == "undeclared reference to 'vars'" {
		message = "no earlier step saves this variable"
	}
	return fmt.Errorf("column %d: %s", max(issue.Location.Column(), 0)+1, message)
}

// checkStatusNames refuses a comparison of the status with a name that no
// status has, such as status != "NOT_FOUND", which would always hold.
func checkStatusNames(e ast.Expr, own macroVariables) error {
	call := e.AsCall()
	compares := slices.Contains([]string{operators.Equals, operators.NotEquals, operators.In}, call.FunctionName())
	if !compares || !slices.ContainsFunc(call.Args(), func(arg ast.Expr) bool { return own.outerName(arg) == "status" }) {
		return nil
	}
	var names []string
	for code := codes.OK; code <= codes.Unauthenticated; code++ {
		names = append(names, code.String())
	}
	for _, arg := range slices.Concat(call.Args(), call.Args()[1].AsList().Elements()) {
		name, isText := arg.AsLiteral().(types.String)
		if isText && !slices.Contains(names, string(name)) {
			return fmt.Errorf("no status is named %q%s", string(name), tree.Suggest(string(name), names))
		}
	}
	return nil
}
