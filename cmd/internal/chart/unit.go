package chart

import (
	"math"
	"strconv"
	"strings"
)

// A Unit says how values are written.
type Unit int

// The units.
const (
	Count Unit = iota
	Nanoseconds
	Bytes
	PerSecond
)

// multiples returns the factor from each of the unit's suffixes to the next.
func (u Unit) multiples() (step float64, suffixes []string) {
	switch u {
	case Nanoseconds:
		return 1000, []string{" ns", " µs", " ms", " s"}
	case Bytes:
		return 1024, []string{" B", " KiB", " MiB", " GiB"}
	case PerSecond:
		return 1000, []string{"/s", "k/s", "M/s"}
	default:
		return 1000, []string{"", "k", "M"}
	}
}

// multiple returns the size and the suffix of the multiple in which value is written.
func (u Unit) multiple(value float64) (size float64, suffix string) {
	step, suffixes := u.multiples()
	size = 1
	for len(suffixes) > 1 && math.Abs(value)/size >= 999.5 {
		size *= step
		suffixes = suffixes[1:]
	}
	return size, suffixes[0]
}

// Format writes three significant digits, as in "1.50 ms", so that columns line up.
func (u Unit) Format(value float64) string {
	size, suffix := u.multiple(value)
	return threeDigits(value/size) + suffix
}

// Short is Format without trailing zeros, as in "1.5 ms".
func (u Unit) Short(value float64) string {
	if value == 0 {
		return "0"
	}
	size, suffix := u.multiple(value)
	digits := threeDigits(value / size)
	if strings.Contains(digits, ".") {
		digits = strings.TrimRight(strings.TrimRight(digits, "0"), ".")
	}
	return digits + suffix
}

func threeDigits(value float64) string {
	decimals := 0
	switch size := math.Abs(value); {
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
