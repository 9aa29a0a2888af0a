package h2wire

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/net/http2/hpack"
)

const (
	// A decoder remembers this many recent blocks, each of at most this size
	// on the wire and as a list.
	cachedBlocks   = 8
	maxCachedBlock = 1 << 10
	maxCachedList  = 16 << 10

	// One wire byte can name a field that takes 32 in memory, so fields are
	// limited by number too: one for every bytesPerField of the list limit.
	bytesPerField = 512
	minFieldLimit = 1024

	// A new block has room for at least and at most this many fields.
	minExpectedFields = 4
	maxExpectedFields = 32
)

var errTruncated = errors.New("field block ends inside a field")

// A Decoder reads the field blocks of one direction of a connection.
type Decoder struct {
	table    table
	maxTable int
	maxList  int

	// A block that leaves the table alone means the same until the table
	// changes, and most calls on a connection repeat such a block exactly.
	cache        []cachedBlock
	cacheChanges uint64
	cacheNext    int

	// recentFields are the numbers of fields in the last two blocks, which may be a
	// head and trailers. The next block gets room for as many.
	recentFields [2]uint8
}

type cachedBlock struct {
	wire  string
	block *Block
}

// NewDecoder returns a decoder that allows the peer a table of maxTable bytes
// and header lists of maxList.
func NewDecoder(maxTable, maxList int) Decoder {
	// The peer may use the default size until it has seen our settings.
	return Decoder{table: table{limit: DefaultTableSize}, maxTable: max(maxTable, DefaultTableSize), maxList: maxList}
}

// MaxBlock is the largest block worth reading. One somewhat over the list limit
// is decoded so that only its stream fails; a larger one ends the connection.
func (d *Decoder) MaxBlock() int { return 2*min(d.maxList, math.MaxInt32/4) + 64<<10 }

// Decode reads one whole block. An error ends the connection, since the table
// is then unknown; faults that concern one stream are reported in the Block.
func (d *Decoder) Decode(wire []byte) (*Block, error) {
	for i := range d.cache {
		if d.cache[i].wire == string(wire) {
			return d.cache[i].block, nil
		}
	}
	block, size, err := d.decode(wire)
	switch {
	case err != nil:
		return nil, err
	case d.table.changes != d.cacheChanges:
		clear(d.cache)
		d.cache, d.cacheChanges = d.cache[:0], d.table.changes
	case len(wire) > maxCachedBlock || size > maxCachedList || block.unique:
	case len(d.cache) < cachedBlocks:
		d.cache = append(d.cache, cachedBlock{string(wire), block})
	default:
		d.cache[d.cacheNext] = cachedBlock{string(wire), block}
		d.cacheNext = (d.cacheNext + 1) % cachedBlocks
	}
	return block, nil
}

func (d *Decoder) decode(p []byte) (*Block, int, error) {
	var (
		block       = newBlock(len(p), int(max(d.recentFields[0], d.recentFields[1], minExpectedFields)))
		size, count int
		maxFields   = max(d.maxList/bytesPerField, minFieldLimit)
	)
	for len(p) > 0 {
		var (
			e   entry
			err error
		)
		switch first := p[0]; {
		case first&indexed != 0:
			var index int
			index, p, err = readInt(p, 7)
			if err == nil {
				e, err = d.lookup(index)
			}
		case first&literalAdded != 0:
			e, p, err = d.readLiteral(p, 6)
			if err == nil {
				d.table.add(e)
			}
		case first&sizeUpdate != 0:
			p, err = d.readSizeUpdate(p, count)
			if err != nil {
				return nil, 0, err
			}
			continue
		default:
			e, p, err = d.readLiteral(p, 4)
			block.unique = block.unique || volatile(e.Name)
		}
		if err != nil {
			return nil, 0, err
		}
		// A list over the limit is still decoded, to keep the table in step.
		count++
		if !block.TooLarge {
			size += FieldSize(e.Field)
			block.TooLarge = size > d.maxList || count > maxFields
			if !block.TooLarge {
				block.add(e)
			}
		}
	}
	d.recentFields = [2]uint8{d.recentFields[1], uint8(min(len(block.Head.Fields), maxExpectedFields))}
	return block, size, nil
}

func (d *Decoder) readSizeUpdate(p []byte, fieldsBefore int) ([]byte, error) {
	limit, p, err := readInt(p, 5)
	switch {
	case err != nil:
		return nil, err
	case fieldsBefore > 0:
		return nil, errors.New("table size update after a field") // RFC 7541, section 4.2
	case limit > d.maxTable:
		return nil, fmt.Errorf("table size %d is above the limit of %d", limit, d.maxTable)
	}
	d.table.resize(limit)
	return p, nil
}

func (d *Decoder) lookup(index int) (entry, error) {
	switch {
	case index > 0 && index < len(staticTable):
		return entry{Field: staticTable[index]}, nil
	case index > 0 && index < len(staticTable)+len(d.table.entries):
		return d.table.entries[d.table.index(index)], nil
	}
	return entry{}, fmt.Errorf("index %d is not in the table", index)
}

func (d *Decoder) readLiteral(p []byte, prefix uint) (e entry, rest []byte, err error) {
	index, p, err := readInt(p, prefix)
	if err != nil {
		return e, nil, err
	}
	if index == 0 {
		e.Name, p, err = readString(p)
		e.badName = !validName(e.Name)
	} else {
		e, err = d.lookup(index)
	}
	if err != nil {
		return e, nil, err
	}
	e.Value, p, err = readString(p)
	e.badValue = !validValue(e.Value)
	return e, p, err
}

func readInt(p []byte, prefix uint) (int, []byte, error) {
	limit := 1<<prefix - 1
	n := int(p[0]) & limit
	if n < limit {
		return n, p[1:], nil
	}
	for i := 1; i < len(p); i++ {
		if i > 4 { // 28 bits are beyond every size that could be accepted
			return 0, nil, errors.New("integer is too large")
		}
		n += int(p[i]&0x7f) << (7 * (i - 1))
		if p[i] < 0x80 {
			return n, p[i+1:], nil
		}
	}
	return 0, nil, errTruncated
}

func readString(p []byte) (string, []byte, error) {
	if len(p) == 0 {
		return "", nil, errTruncated
	}
	coded := p[0]&huffman != 0
	size, p, err := readInt(p, 7)
	switch {
	case err != nil:
		return "", nil, err
	case size > len(p):
		return "", nil, errTruncated
	case !coded:
		return string(p[:size]), p[size:], nil
	}
	s, short := decodeShortCodes(p[:size])
	if !short {
		s, err = hpack.HuffmanDecodeToString(p[:size])
	}
	return s, p[size:], err
}
