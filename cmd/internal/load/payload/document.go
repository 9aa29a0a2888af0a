package payload

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// scratch is the memory that one goroutine needs to render documents.
type scratch struct {
	variables templates.Variables
	rendered  bytes.Buffer
	parser    tree.Parser
	encoder   encoder
}

func (s *scratch) render(t *templates.Template) (*tree.Node, error) {
	if err := t.Render(&s.rendered, &s.variables); err != nil {
		return nil, err
	}
	n, err := s.parser.Parse(s.rendered.String(), t.Line())
	if err != nil {
		return nil, fmt.Errorf("%w, after rendering the template", err)
	}
	return n, nil
}

// document is JSON text that holds one T or a list of them. Literal elements
// are converted once. The elements of a list are rendered one by one where
// they can be, so that a call does not pay for those it does not send.
type document[T any] struct {
	origin   string
	convert  func(*scratch, *tree.Node) (T, error)
	values   []T
	elements []*templates.Template // beside values; nil where the value is literal
	whole    *templates.Template   // set when the text can only be rendered in one piece
	literal  bool
}

// compile takes the text literally when set is nil.
func (d *document[T]) compile(source config.Document, set *templates.Set, s *scratch) error {
	d.origin = source.Origin
	d.literal = set == nil || !templates.HasActions(source.Text)
	root, err := tree.ParseJSON(source.Text)
	if err != nil && isFileNameInFlag(source) {
		return fmt.Errorf("%[1]s takes JSON, not a file's name; use %[1]s-file %[2]s", source.Origin, source.Text)
	}
	if d.literal && err != nil {
		return d.placed(err)
	}
	if d.literal || err == nil && root.Kind == tree.Array {
		if split, err := d.split(elementsOf(root), set, s); split || err != nil {
			return d.placed(err)
		}
	}
	d.whole, err = set.Parse(source.Text, 1)
	return d.placed(err)
}

// split reports false when an element is not a template on its own, as when
// it uses a variable that another one declares.
func (d *document[T]) split(nodes []tree.Node, set *templates.Set, s *scratch) (bool, error) {
	d.values, d.elements = make([]T, len(nodes)), make([]*templates.Template, len(nodes))
	var err error
	for i := 0; i < len(nodes) && !d.literal; i++ {
		if text := nodes[i].PlacedJSON(nodes[i].Line); templates.HasActions(text) {
			d.elements[i], err = set.Parse(text, nodes[i].Line)
			if err != nil {
				return false, nil
			}
		}
	}
	for i := range nodes {
		if d.elements[i] == nil {
			d.values[i], err = d.convert(s, &nodes[i])
			if err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func elementsOf(root *tree.Node) []tree.Node {
	if root.Kind == tree.Array {
		return root.Kids
	}
	return []tree.Node{*root}
}

func (d *document[T]) placed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%w", d.origin, err)
}

// pick returns element n, modulo their number.
func (d *document[T]) pick(s *scratch, n int64) (value T, err error) {
	var node *tree.Node
	if d.whole != nil {
		node, err = s.render(d.whole)
		if err != nil {
			return value, d.placed(err)
		}
		if node.Kind == tree.Array {
			if len(node.Kids) == 0 {
				return value, d.empty()
			}
			node = &node.Kids[n%int64(len(node.Kids))]
		}
	} else {
		if len(d.values) == 0 {
			return value, d.empty()
		}
		i := n % int64(len(d.values))
		if d.elements[i] == nil {
			return d.values[i], nil
		}
		node, err = s.render(d.elements[i])
		if err != nil {
			return value, d.placed(err)
		}
	}
	value, err = d.convert(s, node)
	return value, d.placed(err)
}

func (d *document[T]) empty() error { return fmt.Errorf("%s: the list is empty", d.origin) }

// all returns every element. The caller must not change the result.
func (d *document[T]) all(s *scratch) (values []T, err error) {
	if d.literal {
		return d.values, nil
	}
	if d.whole == nil {
		values = make([]T, len(d.values))
		for i := 0; i < len(values) && err == nil; i++ {
			values[i], err = d.pick(s, int64(i))
		}
		return values, err
	}
	root, err := s.render(d.whole)
	if err != nil {
		return nil, d.placed(err)
	}
	nodes := elementsOf(root)
	values = make([]T, len(nodes))
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = d.convert(s, &nodes[i])
	}
	return values, d.placed(err)
}

// isFileNameInFlag reports whether --data or --metadata was given what belongs
// after --data-file or --metadata-file, whose short forms differ only in case.
func isFileNameInFlag(source config.Document) bool {
	isFlag := source.Origin == "--data" || source.Origin == "--metadata"
	return isFlag && slices.Contains([]string{".json", ".jsonl", ".csv"}, strings.ToLower(filepath.Ext(source.Text)))
}
