package daemon

import (
	"errors"

	"github.com/dustin/go-humanize"
)

// maxByteSize leaves room to add sizes without overflow.
const maxByteSize = 1 << 60

// byteSize is a flag that takes a number of bytes, with or without a unit.
type byteSize int64

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > maxByteSize {
		return errors.New("want a size such as 65536, 64MiB or 10GB")
	}
	*b = byteSize(size)
	return nil
}

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*b))
}

func (*byteSize) Type() string { return "size" }
