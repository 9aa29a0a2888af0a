// Package feed reads the rows of CSV and JSON Lines files, as spreadsheets and
// exports save them, and deals them out in turn. It does not know what the
// rows are for.
package feed

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// maxLine bounds one line of JSON Lines.
const maxLine = 256 << 20

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// HoldsRows reports whether a file is named as CSV or JSON Lines.
func HoldsRows(path string) bool { return hasExtension(path, ".csv", ".tsv", ".jsonl", ".ndjson") }

// IsTable reports whether Open reads a file as CSV and not as JSON Lines.
func IsTable(path string) bool { return !hasExtension(path, ".jsonl", ".ndjson", ".json") }

// Record is one row as the file holds it.
type Record struct {
	Line  int
	Cells []string // of a table, beside File.Columns
	JSON  string   // of JSON Lines
}

// File is a file of rows whose layout is known. It holds no descriptor.
type File struct {
	Path    string
	Columns []string // of a table; "" stands for a column without a heading

	piped  []byte  // all of a file that can be read only once
	layout *layout // nil for JSON Lines
}

// Open finds the layout of a file. header is asked only about a table.
func Open(path string, header Header) (*File, error) {
	if hasExtension(path, ".xlsx", ".xls", ".ods", ".numbers") {
		return nil, fmt.Errorf("%s: this is a workbook; save the sheet as CSV", path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path}
	if !info.Mode().IsRegular() {
		f.piped, err = textfile.ReadBytes(path)
		if err != nil {
			return nil, err
		}
	}
	if IsTable(path) {
		f.layout, err = findLayout(f, header)
		if err != nil {
			return nil, err
		}
		f.Columns = f.layout.columns
	}
	return f, nil
}

// text returns the file from its start, decoded.
func (f *File) text() *bufio.Reader {
	if f.piped != nil {
		return bufio.NewReader(textfile.NewReader(bytes.NewReader(f.piped)))
	}
	return bufio.NewReader(textfile.NewReader(bufio.NewReaderSize(&pieces{path: f.Path}, 256<<10)))
}

// pieces opens its file for each read, so that nothing is left to close
// wherever a run stops reading.
type pieces struct {
	path   string
	offset int64
}

func (p *pieces) Read(into []byte) (int, error) {
	file, err := os.Open(p.path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	n, err := file.ReadAt(into, p.offset)
	p.offset += int64(n)
	return n, err
}

// A recordReader returns the next row that is not blank, or io.EOF.
type recordReader func() (Record, error)

func (f *File) records() recordReader {
	if f.layout != nil {
		return f.layout.records(f)
	}
	text := f.text()
	head, _ := text.Peek(text.Size()) // the next read meets the same error
	if bytes.HasPrefix(bytes.TrimSpace(head), []byte("[")) {
		return listRecords(f.Path, text)
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLine)
	line := 0
	return func() (Record, error) {
		for lines.Scan() {
			line++
			text := strings.TrimSpace(strings.TrimLeft(lines.Text(), "\ufeff"))
			if !textfile.IsText(text) {
				return Record{}, textfile.NotText(f.Path, line)
			}
			if text != "" {
				return Record{Line: line, JSON: text}, nil
			}
		}
		err := lines.Err()
		switch {
		case err == nil:
			err = io.EOF
		case errors.Is(err, bufio.ErrTooLong):
			err = fmt.Errorf("%s:%d: the line is longer than the limit of 256 MiB", f.Path, line+1)
		}
		return Record{}, err
	}
}
