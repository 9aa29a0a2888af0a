package feed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// listRecords reads a JSON list one element at a time, as if each were a line.
func listRecords(path string, text io.Reader) recordReader {
	var read bytes.Buffer // what the decoder has read and line does not cover yet
	decoder := json.NewDecoder(io.TeeReader(text, &read))
	_, _ = decoder.Token() // this is the bracket by which the list was known
	line, counted := 1, int64(0)
	advance := func() {
		line += bytes.Count(read.Next(int(decoder.InputOffset()-counted)), []byte("\n"))
		counted = decoder.InputOffset()
	}
	return func() (Record, error) {
		var element json.RawMessage
		more := decoder.More()
		advance()
		if !more {
			return Record{}, endOfList(decoder, path, line)
		}
		if err := decoder.Decode(&element); err != nil {
			return Record{}, fmt.Errorf("%s:%d: invalid JSON in the next element of the list: %w", path, line, err)
		}
		advance()
		record := Record{Line: line - bytes.Count(element, []byte("\n")), JSON: string(element)}
		if !textfile.IsText(record.JSON) {
			return Record{}, textfile.NotText(path, record.Line)
		}
		return record, nil
	}
}

// endOfList returns io.EOF if the list is closed and nothing follows it.
func endOfList(decoder *json.Decoder, path string, line int) error {
	if _, err := decoder.Token(); err != nil {
		return fmt.Errorf("%s:%d: the list is not closed", path, line)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s:%d: text follows the list; give one list, or one object on each line", path, line)
	}
	return io.EOF
}
