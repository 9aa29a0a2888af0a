package feed

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Row is a row by the names of its columns. A table's values are strings.
// Those of JSON Lines are what encoding/json gives, with json.Number.
type Row = map[string]any

// OpenRows opens a feed that must have the needed columns.
func OpenRows(path string, needed []string) (*Cycle[Row], error) {
	f, err := Open(path, func(cells []string) ([]string, error) { return nameColumns(cells, needed) })
	if err != nil {
		return nil, err
	}
	if f.layout != nil {
		return NewCycle(f, HoldLimit, f.tableRow)
	}
	seen := make([]atomic.Bool, len(needed))
	rows, err := NewCycle(f, HoldLimit, func(record Record) (Row, error) {
		row, err := objectRow(record)
		for i, name := range needed {
			if _, has := row[name]; has {
				seen[i].Store(true)
			}
		}
		return row, err
	})
	for i, name := range needed {
		if err == nil && !seen[i].Load() {
			return nil, fmt.Errorf("%s: no row has the key %q%s", path, name, tree.Suggest(name, slices.Sorted(maps.Keys(rows.held[0]))))
		}
	}
	return rows, err
}

// nameColumns gives a needed name to the column whose heading folds like it.
func nameColumns(headings, needed []string) ([]string, error) {
	names := slices.Clone(headings)
	for _, name := range needed {
		if slices.Contains(headings, name) {
			continue
		}
		found := false
		for i, heading := range headings {
			if Fold(heading) == Fold(name) && !slices.Contains(needed, names[i]) {
				names[i], found = name, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no column is named %q in the header %.200q%s", name, strings.Join(headings, ", "), tree.Suggest(name, headings))
		}
	}
	return names, nil
}

func (f *File) tableRow(record Record) (Row, error) {
	row := make(Row, len(record.Cells))
	for i, cell := range record.Cells {
		if name := f.Columns[i]; name != "" {
			row[name] = cell
		}
	}
	return row, nil
}

func objectRow(record Record) (Row, error) {
	// The tree's parser says where a mistake is, and refuses a second value.
	n, err := new(tree.Parser).Parse(record.JSON, record.Line)
	if err != nil {
		return nil, fmt.Errorf("%w; JSON Lines has one whole object on each line", err)
	}
	if n.Kind != tree.Object {
		return nil, fmt.Errorf("%d: expected an object on each line, found %s", record.Line, n.Kind)
	}
	return members(n), nil
}

func members(n *tree.Node) Row {
	object := make(Row, len(n.Kids))
	for i := range n.Kids {
		object[n.Kids[i].Key] = plain(&n.Kids[i])
	}
	return object
}

func plain(n *tree.Node) any {
	switch n.Kind {
	case tree.Bool:
		return n.Text == "true"
	case tree.Number:
		return json.Number(n.Text)
	case tree.String:
		return n.Text
	case tree.Object:
		return members(n)
	case tree.Array:
		list := make([]any, len(n.Kids))
		for i := range n.Kids {
			list[i] = plain(&n.Kids[i])
		}
		return list
	}
	return nil
}
