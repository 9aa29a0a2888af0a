package feed

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// HoldLimit is the size up to which the rows of a file are kept in memory.
const HoldLimit = 16 << 20

// cellCost is about what memory a converted cell takes beyond its text.
const cellCost = 64

// Cycle deals out the rows of a file as values, and starts again after the
// last. It is safe for concurrent use.
type Cycle[T any] struct {
	file    *File
	convert func(Record) (T, error)
	count   int64
	held    []T // every row, or only the first of a file that is read as needed

	mu   sync.Mutex // guards next
	next recordReader
}

// NewCycle converts every row once, so that a bad one is found before any is
// used, and keeps them if they fit in limit bytes. An error of convert starts
// with the row's line. Several goroutines may call convert at once.
func NewCycle[T any](f *File, limit int, convert func(Record) (T, error)) (*Cycle[T], error) {
	c := &Cycle[T]{file: f, convert: convert}
	next := f.records()
	for size := 0; ; c.count++ {
		record, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		value, err := c.value(record)
		if err != nil {
			return nil, err
		}
		size = min(size+record.size(), limit+1)
		switch {
		case size <= limit || c.count == 0:
			c.held = append(c.held, value)
		case len(c.held) > 1:
			c.held = slices.Clone(c.held[:1])
		}
	}
	if c.count == 0 {
		return nil, fmt.Errorf("%s: the file has no rows", f.Path)
	}
	return c, nil
}

func (r *Record) size() int {
	size := cellCost + len(r.JSON)
	for _, cell := range r.Cells {
		size += cellCost + len(cell)
	}
	return size
}

func (c *Cycle[T]) value(record Record) (T, error) {
	value, err := c.convert(record)
	if err != nil {
		err = fmt.Errorf("%s:%w", c.file.Path, err)
	}
	return value, err
}

// Held returns the rows that are in memory, and whether those are all.
func (c *Cycle[T]) Held() (rows []T, all bool) { return c.held, int64(len(c.held)) == c.count }

// At returns row n, modulo their number. Each n above 0 is to be asked for
// once and about in order: a file that is not held gives its next row.
func (c *Cycle[T]) At(n int64) (T, error) {
	if i := n % c.count; i < int64(len(c.held)) {
		return c.held[i], nil
	}
	record, err := c.read()
	if err != nil {
		var none T
		return none, err
	}
	return c.value(record)
}

func (c *Cycle[T]) read() (Record, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next != nil {
		record, err := c.next()
		if !errors.Is(err, io.EOF) {
			return record, err
		}
	}
	c.next = c.file.records()
	record, err := c.next() // the first row is held
	if err == nil {
		record, err = c.next()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s: the file lost its rows during the run", c.file.Path)
	}
	return record, err
}
