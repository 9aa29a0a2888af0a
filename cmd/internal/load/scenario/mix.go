package scenario

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// longestMix bounds the runs after which the order of scenarios repeats.
const longestMix = 1_000_000

// mix is the order in which scenarios are run, over and over. It is not drawn
// at random, so that even a short run has the shares that were asked for.
type mix struct {
	order []*Scenario
	turns [][]int64 // for each scenario, where it stands in order
}

func newMix(scenarios []*Scenario) (mix, error) {
	shares := make([]int64, len(scenarios))
	var divisor, sum int64
	for i, s := range scenarios {
		shares[i] = int64(math.Round(s.Weight * 1000))
		divisor = gcd(divisor, shares[i])
		sum += shares[i]
	}
	if sum/divisor > longestMix {
		return mix{}, fmt.Errorf("the weights would need more than %d runs to come out even; round them", longestMix)
	}
	// Each scenario's turns are spread evenly from 0 to 1, and all are then sorted.
	type turn struct {
		at       float64
		scenario *Scenario
	}
	var all []turn
	for i, s := range scenarios {
		count := shares[i] / divisor
		for n := range count {
			all = append(all, turn{(float64(n) + 0.5) / float64(count), s})
		}
	}
	slices.SortStableFunc(all, func(a, b turn) int { return cmp.Compare(a.at, b.at) })
	m := mix{turns: make([][]int64, len(scenarios))}
	for i, t := range all {
		m.order = append(m.order, t.scenario)
		m.turns[t.scenario.Index] = append(m.turns[t.scenario.Index], int64(i))
	}
	return m, nil
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Pick returns the scenario of the run with that number, and how many runs of
// that scenario come before it.
func (p *Plan) Pick(number int64) (s *Scenario, nth int64) {
	if len(p.mix.order) == 1 {
		return p.mix.order[0], number
	}
	s = p.mix.order[number%int64(len(p.mix.order))]
	return s, p.RunsBefore(s, number)
}

// RunsBefore counts the runs of s whose numbers are below number.
func (p *Plan) RunsBefore(s *Scenario, number int64) int64 {
	length, turns := int64(len(p.mix.order)), p.mix.turns[s.Index]
	inLastRound, _ := slices.BinarySearch(turns, number%length)
	return number/length*int64(len(turns)) + int64(inLastRound)
}
