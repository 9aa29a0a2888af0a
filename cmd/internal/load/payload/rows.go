package payload

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/feed"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// setRows takes one message from each row of a CSV or JSON Lines file. Rows
// are data, so they are never rendered as templates.
func (s *Source) setRows(path string) error {
	input := s.method.Input()
	file, err := feed.Open(path, func(headings []string) ([]string, error) { return fieldPaths(input, headings) })
	if err != nil {
		return err
	}
	columns := make([]column, len(file.Columns))
	for i, name := range file.Columns {
		fields, err := fieldsOf(input, name)
		columns[i] = column{heading: name, fields: fields}
		if err != nil && name != "" {
			s.Warnings = append(s.Warnings, fmt.Sprintf("%s: column %.100q is not sent: %v", path, name, err))
		}
	}
	limit := feed.HoldLimit
	if s.method.IsStreamingClient() {
		limit = textfile.MaxSize
	}
	rows, err := feed.NewCycle(file, limit, func(record feed.Record) (*Message, error) {
		n, err := rowNode(columns, record)
		if err != nil {
			return nil, err
		}
		return s.toMessage(&scratch{encoder: encoder{types: s.Codec.Types, fromSheet: record.Cells != nil}}, n)
	})
	if err != nil {
		return err
	}
	held, all := rows.Held()
	switch {
	case all:
		s.data.setValues(held)
	case s.method.IsStreamingClient():
		return fmt.Errorf("%s: each stream sends every row, and they take more than the limit of 1 GiB", path)
	default:
		s.rows = rows
	}
	return nil
}

// column is one of a table's. It has no fields if its heading names none.
type column struct {
	heading string
	fields  []protoreflect.FieldDescriptor
}

// errNoSuchField ends the message of a heading that is not even like a field's name.
var errNoSuchField = errors.New("has no such field")

// fieldPaths returns the field that each heading names, as in address.city. A
// sheet often has a column of remarks, so up to half of the headings may be
// unlike any field, and are returned as they are.
func fieldPaths(md protoreflect.MessageDescriptor, headings []string) ([]string, error) {
	paths := make([]string, len(headings))
	var named int
	var strangers []error
	for i, heading := range headings {
		if heading == "" {
			continue
		}
		fields, err := fieldsOf(md, heading)
		if err != nil {
			err = fmt.Errorf("column %.100q: %w", heading, err)
			if !errors.Is(err, errNoSuchField) {
				return nil, err
			}
			paths[i], strangers = heading, append(strangers, err)
			continue
		}
		named++
		for _, fd := range fields {
			paths[i] += "." + string(fd.Name())
		}
		paths[i] = paths[i][1:]
	}
	if len(strangers) > named {
		return nil, strangers[0]
	}
	return paths, nil
}

func fieldsOf(md protoreflect.MessageDescriptor, path string) ([]protoreflect.FieldDescriptor, error) {
	var fields []protoreflect.FieldDescriptor
	for name := range strings.SplitSeq(path, ".") {
		if len(fields) > 0 {
			outer := fields[len(fields)-1]
			if outer.Message() == nil || outer.Cardinality() == protoreflect.Repeated {
				return nil, fmt.Errorf("%s is not a single message, so give all of it in one column", outer.Name())
			}
			md = outer.Message()
		}
		fd := md.Fields().ByName(protoreflect.Name(name))
		names := make([]string, md.Fields().Len())
		for i := range names {
			candidate := md.Fields().Get(i)
			names[i] = string(candidate.Name())
			if fd == nil && (feed.Fold(names[i]) == feed.Fold(name) || candidate.JSONName() == name) {
				fd = candidate
			}
		}
		if fd == nil {
			hint := tree.Suggest(name, names)
			if hint == "" && len(fields) == 0 {
				return nil, fmt.Errorf("%s %w", md.FullName(), errNoSuchField)
			}
			return nil, fmt.Errorf("%s has no such field%s", md.FullName(), hint)
		}
		fields = append(fields, fd)
	}
	return fields, nil
}

func rowNode(columns []column, record feed.Record) (*tree.Node, error) {
	if record.Cells == nil {
		return new(tree.Parser).Parse(record.JSON, record.Line)
	}
	root := &tree.Node{Kind: tree.Object, Line: record.Line}
	for i, cell := range record.Cells {
		if cell != "" && columns[i].heading == "" {
			return nil, fmt.Errorf("%d: column %d has a value but no heading", record.Line, i+1)
		}
		fields := columns[i].fields
		if cell == "" || fields == nil {
			continue
		}
		parent := root
		for _, fd := range fields[:len(fields)-1] {
			name := string(fd.Name())
			if parent.Member(name) == nil {
				parent.Kids = append(parent.Kids, tree.Node{Kind: tree.Object, Line: record.Line, Key: name})
			}
			parent = parent.Member(name)
		}
		fd := fields[len(fields)-1]
		value, err := cellNode(fd, cell, record.Line)
		if err != nil {
			return nil, fmt.Errorf("%w, in the cell of %s", err, fd.Name())
		}
		value.Key = string(fd.Name())
		parent.Kids = append(parent.Kids, *value)
	}
	return root, nil
}

// cellNode reads a cell as its field needs it. Only the cell of a list, a map
// or a message can be JSON.
func cellNode(fd protoreflect.FieldDescriptor, cell string, line int) (*tree.Node, error) {
	trimmed := strings.TrimSpace(cell)
	isList := fd.IsList() && strings.HasPrefix(trimmed, "[")
	isMessage := fd.Message() != nil && formOf(fd.Message()) != wrapperForm && strings.IndexAny(trimmed, "[{") == 0
	if isList || isMessage {
		return new(tree.Parser).Parse(trimmed, line)
	}
	kind := fd.Kind()
	if fd.Message() != nil && formOf(fd.Message()) == wrapperForm {
		kind = fd.Message().Fields().Get(0).Kind()
	}
	switch kind {
	case protoreflect.StringKind:
	case protoreflect.BoolKind:
		cell = strings.ToLower(trimmed) // spreadsheets write TRUE
	default:
		cell = trimmed
	}
	return &tree.Node{Kind: tree.String, Line: line, Text: cell}, nil
}
