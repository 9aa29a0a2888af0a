package result

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// Read opens a JSON result saved by godwit load or by ghz.
func Read(path string) (*Result, error) {
	raw, err := textfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, raw)
}

// Parse is Read for a result in memory. Errors call it name.
func Parse(name string, raw []byte) (*Result, error) {
	all, err := ParseAll(name, raw)
	if err != nil {
		return nil, err
	}
	if len(all) > 1 {
		return nil, fmt.Errorf("%s: holds %d results, not one", name, len(all))
	}
	return all[0], nil
}

// ParseAll reads one result or several, one after another, as the logs of
// several generators hold them.
func ParseAll(name string, raw []byte) ([]*Result, error) {
	text, err := textfile.Decode(name, raw)
	if err != nil {
		return nil, err
	}
	var all []*Result
	for at := 0; len(all) == 0 || strings.TrimSpace(text[at:]) != ""; {
		place := func(offset int64) string {
			return fmt.Sprintf("%s:%d", name, 1+strings.Count(text[:min(at+int(offset), len(text))], "\n"))
		}
		at = len(text) - len(strings.TrimLeft(text[at:], " \t\n"))
		decoder := json.NewDecoder(strings.NewReader(text[at:]))
		r, err := decode(decoder, place)
		if err != nil {
			return nil, err
		}
		all, at = append(all, r), at+int(decoder.InputOffset())
	}
	return all, nil
}

func decode(decoder *json.Decoder, place func(offset int64) string) (*Result, error) {
	const notJSON = "not a JSON result (save one with --format json)"
	r := &Result{Count: -1}
	err := decoder.Decode(r)
	syntax, malformed := errors.AsType[*json.SyntaxError](err)
	mismatch, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case r.FormatVersion > Version:
		err = fmt.Errorf("format version %d is newer than this godwit reads (%d)", r.FormatVersion, Version)
	case errors.Is(err, io.EOF):
		err = errors.New(notJSON + ": it is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the result is cut short")
	case malformed:
		return nil, fmt.Errorf("%s: %s: %w", place(syntax.Offset), notJSON, err)
	case mistyped && mismatch.Field != "":
		return nil, fmt.Errorf("%s: %s: unexpected %s", place(mismatch.Offset), mismatch.Field, mismatch.Value)
	case mistyped, err == nil && r.Count < 0:
		err = errors.New(`not a result of godwit load or ghz: expected an object with a "count"`)
	case err == nil:
		err = r.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", place(0), err)
	}
	if r.ErrorDistribution == nil {
		r.ErrorDistribution = map[string]int64{}
	}
	return r, nil
}

// check refuses figures that no run gives, which would make others wrong.
func (r *Result) check() error {
	if r.Total < 0 {
		return errors.New("total is negative")
	}
	if t := r.Timeline; len(t.Points) > maxPoints || len(t.Points) > 0 && t.Interval < FirstInterval {
		return fmt.Errorf("timeline: expected at most %d points, at least %s apart", maxPoints, FirstInterval)
	}
	for name, l := range r.distributions() {
		if !l.Histogram.IsZero() && l.Histogram.count() != l.Count {
			return fmt.Errorf("%s: count is %d, but its histogram holds %d calls", name, l.Count, l.Histogram.count())
		}
	}
	return nil
}
