package godwit_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoInternalTypeShowsInTheDocumentation(t *testing.T) {
	checked := 0
	for _, pattern := range []string{"*.go", "*/*.go", "compress/*/*.go"} {
		names, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			top, _, _ := strings.Cut(filepath.ToSlash(name), "/")
			if strings.HasSuffix(name, "_test.go") || top == "bench" || top == "conformance" {
				continue
			}
			checked++
			for _, shown := range internalNamesShown(t, name) {
				t.Errorf("%s shows %s", name, shown)
			}
		}
	}
	if checked == 0 {
		t.Error("no file was checked")
	}
}

// internalNamesShown lists what a file's exported declarations name in internal packages.
func internalNamesShown(t *testing.T, name string) (shown []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	internal := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		local := path.Base(imported)
		if spec.Name != nil {
			local = spec.Name.Name
		}
		internal[local] = strings.Contains(imported, "/internal/")
	}
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt:
			return false
		case *ast.FuncDecl:
			return node.Recv == nil || ast.IsExported(receiverName(node.Recv.List[0].Type))
		case *ast.SelectorExpr:
			if pkg, ok := node.X.(*ast.Ident); ok && internal[pkg.Name] {
				shown = append(shown, pkg.Name+"."+node.Sel.Name)
			}
		}
		return true
	})
	return shown
}

func receiverName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}
