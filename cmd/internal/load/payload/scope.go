package payload

import (
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Uses returns what the data and metadata take from a row and from variables.
func (s *Source) Uses() templates.Uses {
	uses := s.data.uses()
	uses.Add(s.metadata.uses())
	return uses
}

// SetScope gives the requests that follow their .Row and .Vars.
func (b *Builder) SetScope(row, vars map[string]any) {
	b.variables.Row, b.variables.Vars = row, vars
}

// CheckRow renders, with the given row, those of the data and the metadata
// that use a row and no variable.
func (b *Builder) CheckRow(row map[string]any) error {
	b.SetScope(row, nil)
	b.variables.WorkerID = "g0c0"
	if err := b.source.data.checkRow(&b.scratch); err != nil {
		return err
	}
	return b.source.metadata.checkRow(&b.scratch)
}

func (d *document[T]) checkRow(s *scratch) error {
	if uses := d.uses(); !uses.Row || uses.Vars {
		return nil
	}
	_, err := d.all(s)
	return err
}

func (d *document[T]) uses() templates.Uses {
	uses := d.whole.Uses()
	for _, element := range d.elements {
		if element != nil {
			uses.Add(element.Uses())
		}
	}
	return uses
}

func (d *document[T]) setValues(values []T) {
	d.literal, d.values, d.elements = true, values, make([]*templates.Template, len(values))
}

// check converts the document once. One that needs a row or a variable cannot
// be rendered yet, so its names and its literal values are checked, with
// standIn in the place of each string that holds an action.
func (d *document[T]) check(text string, standIn tree.Kind, s *scratch) error {
	if !d.uses().Any() {
		_, err := d.all(s)
		return err
	}
	root, err := tree.ParseJSON(text)
	if err != nil {
		return nil // it is JSON only once it is rendered
	}
	dropActions(root, standIn)
	s.encoder.hasStandIns = true
	defer func() { s.encoder.hasStandIns = false }()
	if root.Kind == standIn {
		return nil // one action gives the whole document
	}
	for _, element := range elementsOf(root) {
		_, err := d.convert(s, &element)
		// These two complaints may be about a value that was dropped.
		if err != nil && !strings.Contains(err.Error(), "the required field") && !strings.Contains(err.Error(), "found null") {
			return d.placed(err)
		}
	}
	return nil
}

func dropActions(n *tree.Node, standIn tree.Kind) {
	if templates.HasActions(n.Text) {
		n.Kind, n.Text = standIn, ""
	}
	n.Kids = slices.DeleteFunc(slices.Clone(n.Kids), func(kid tree.Node) bool {
		return templates.HasActions(kid.Key) || n.Kind == tree.Array && templates.HasActions(kid.Text)
	})
	for i := range n.Kids {
		dropActions(&n.Kids[i], standIn)
	}
}
