package feed

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// The header is looked for in the first headRows rows and headBytes bytes.
const (
	headRows  = 100
	headBytes = 1 << 20
)

// noDelimiter is that of a table with one column, in which a comma is text.
const noDelimiter = '\x1f'

// A Header is shown the cells of a row, without the spaces around them. It
// returns the name of each column, or the reason why the row is not the header.
type Header func(cells []string) ([]string, error)

// Fold returns what is left of a heading without case, spaces, '_' and '-'.
// People mean the same column by headings that fold alike.
func Fold(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, heading)
}

// layout is how a table is written, and where its header stands.
type layout struct {
	delimiter rune
	padded    bool // a space follows each delimiter
	line      int
	headings  []string
	width     int // the columns that have a heading, and one of row numbers
	columns   []string
	refusal   error // why this row is not the header
}

// findLayout takes as the header the widest row that header accepts, under any
// delimiter. Whatever stands above it is a title.
func findLayout(f *File, header Header) (*layout, error) {
	raw, err := io.ReadAll(io.LimitReader(f.text(), headBytes))
	if err != nil {
		return nil, err
	}
	head := string(raw)
	delimiters := []rune(",;\t|")
	first, rest, _ := strings.Cut(head, "\n")
	if named, ok := strings.CutPrefix(strings.Trim(first, `" `), "sep="); ok && len(named) == 1 {
		delimiters, head = []rune(named), "\n"+rest // Excel's way to name the delimiter
	}
	var best, rival, refused *layout
	for _, delimiter := range delimiters {
		for _, row := range headerCandidates(head, delimiter) {
			row.columns, row.refusal = header(row.headings)
			switch {
			case row.refusal != nil:
				if refused == nil || row.width > refused.width {
					refused = row
				}
			case best == nil || row.width > best.width:
				best, rival = row, nil
			case row.width == best.width && row.line == best.line && row.delimiter != best.delimiter:
				rival = row
			}
		}
	}
	found := cmp.Or(best, refused)
	switch {
	case found == nil:
		return nil, fmt.Errorf("%s: the file is empty", f.Path)
	case !textfile.IsText(strings.Join(found.headings, "")):
		return nil, textfile.NotText(f.Path, found.line)
	case best == nil:
		return nil, fmt.Errorf("%s:%d: %w", f.Path, refused.line, refused.refusal)
	case rival != nil && best.width > 1:
		return nil, fmt.Errorf("%s:%d: the columns could be separated by %q or by %q; say which in a first line such as sep=;",
			f.Path, best.line, best.delimiter, rival.delimiter)
	}
	for i, name := range best.columns {
		if name != "" && slices.Contains(best.columns[:i], name) {
			return nil, fmt.Errorf("%s:%d: two columns are named %q", f.Path, best.line, name)
		}
	}
	return best, nil
}

func headerCandidates(head string, delimiter rune) []*layout {
	reader := csv.NewReader(strings.NewReader(head))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = delimiter, -1, true
	var rows []*layout
	for range headRows {
		cells, err := reader.Read()
		if err != nil {
			break
		}
		row := &layout{delimiter: delimiter, padded: delimiter != '\t' && len(cells) > 1 && strings.HasPrefix(cells[1], " ")}
		row.line, _ = reader.FieldPos(0)
		if len(cells) == 1 {
			row.delimiter = noDelimiter
		}
		for _, cell := range cells {
			heading := strings.Trim(strings.TrimSpace(cell), "\"\ufeff")
			row.headings = append(row.headings, heading)
			if heading != "" {
				row.width++
			}
		}
		// A first column of row numbers often has no heading. It counts all the
		// same, or the rows of data would be wider than their header.
		if len(cells) > 1 && row.headings[0] == "" && row.width == len(cells)-1 {
			row.width++
		}
		if row.width > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

func (l *layout) records(f *File) recordReader {
	text := f.text()
	titleLines := l.line - 1
	for range titleLines {
		_, _ = text.ReadString('\n') // the next read meets the same error
	}
	reader := csv.NewReader(text)
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = l.delimiter, -1, l.padded
	reader.LazyQuotes = true
	_, _ = reader.Read() // this is the header, which has been read before
	// Lazily read, a quote that is never closed would swallow the rows after it.
	reader.LazyQuotes = false
	var last Record
	return func() (Record, error) {
		for {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) && l.looksLikeSums(last.Cells) {
				err = fmt.Errorf("%s:%d: the last row looks like the sheet's totals; delete it or, if it is data, move it up", f.Path, last.Line)
			}
			if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
				err = fmt.Errorf(`%s:%d: %w; put a cell that holds a quote in quotes, and write its own as ""`,
					f.Path, titleLines+malformed.StartLine, malformed.Err)
			}
			if err != nil {
				return Record{}, err
			}
			if isBlank(cells) || l.repeatsHeader(cells) {
				continue
			}
			line, _ := reader.FieldPos(0)
			last, err = l.record(f.Path, titleLines+line, cells)
			return last, err
		}
	}
}

func (l *layout) looksLikeSums(cells []string) bool {
	return l.width > 1 && len(cells) > 0 && slices.Contains([]string{"total", "totals", "grandtotal"}, Fold(strings.TrimSuffix(cells[0], ":")))
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// repeatsHeader finds the header again where two exports were joined. In a
// single column the same text is more likely a value.
func (l *layout) repeatsHeader(cells []string) bool {
	return l.width > 1 && slices.EqualFunc(cells, l.headings, func(cell, heading string) bool {
		return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == heading
	})
}

func (l *layout) record(path string, line int, cells []string) (Record, error) {
	for _, cell := range cells {
		if !textfile.IsText(cell) {
			return Record{}, textfile.NotText(path, line)
		}
	}
	shared := min(len(cells), len(l.headings))
	if !isBlank(cells[shared:]) || !isBlank(l.headings[shared:]) {
		return Record{}, fmt.Errorf("%s:%d: the header on line %d has %d cells, but this row has %d", path, line, l.line, len(l.headings), len(cells))
	}
	return Record{Line: line, Cells: cells[:shared]}, nil
}
