// Package corpus owns the messages of the realistic rows. They vary in size and
// content, so that no branch predictor learns them, and are the same in every
// run. They have no vtprotobuf methods.
package corpus

import (
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"time"
)

// count is how many messages of each kind there are.
const count = 32

var (
	epoch = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)

	// A few words are not ASCII, so that a check of UTF-8 meets both kinds.
	vocabulary = strings.Fields(`
		adjustable aluminium anchor apron backpack bamboo basket battery bicycle black blanket blue bottle
		bracket brass brushed cable café candle canvas carbon ceramic chair charger classic compact copper
		cordless cotton cover crème cushion deluxe desk digital double drawer durable electric enamel extra
		filter folding for frame garden glass green grey hammer handle heavy holder indoor insulated jacket
		kettle kitchen ladder lamp large leather light linen magnetic matte medium mirror mounted natural
		notebook oak of organic outdoor pack pair pocket portable premium recycled red replacement round
		rubber set shelf silver slim small soft spare speaker stainless steel storage strap table the timer
		towel travel tray universal wall walnut waterproof white wireless with wooden wool yellow zip`)
)

// dice make every choice in a corpus.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, seed))} }

// between returns a number from least to most, inclusive.
func (d dice) between(least, most int) int { return least + d.IntN(most-least+1) }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) words(least, most int) string {
	words := make([]string, d.between(least, most))
	for i := range words {
		words[i] = d.pick(vocabulary...)
	}
	return strings.Join(words, " ")
}

func (d dice) bytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(d.Uint32())
	}
	return data
}

func (d dice) hex(digits int) string { return hex.EncodeToString(d.bytes(digits / 2)) }

func (d dice) uuid() string {
	return strings.Join([]string{d.hex(8), d.hex(4), d.hex(4), d.hex(4), d.hex(12)}, "-")
}

// after returns a moment within a span of time from start.
func (d dice) after(start time.Time, within time.Duration) time.Time {
	return start.Add(time.Duration(d.Int64N(int64(within))))
}

// sizes returns count sizes that are spread evenly from least to most, in a random order.
func (d dice) sizes(least, most int) []int {
	sizes := d.Perm(count)
	for i, rank := range sizes {
		sizes[i] = least + rank*(most-least)/(count-1)
	}
	return sizes
}
