package profiles

import (
	"cmp"
	"math"
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	functionsPerGap = 3
	// A gap is shown only if it rests on minGapSamples samples, and is
	// minGapDeviations standard deviations beyond what sampling alone would give.
	minGapSamples    = 10
	minGapDeviations = 3
	minGapShare      = 0.02
)

// A Breakdown is an entry's CPU time per call, in nanoseconds, divided as its profile is.
type Breakdown struct {
	Total   float64
	profile *result.Profile
}

// Divide scales a profile's shares to the CPU per call of the unprofiled
// rounds. It reports false if the entry lacks either.
func Divide(entry *result.Entry) (Breakdown, bool) {
	cpu, ok := result.Summarize(result.ServerCPU.Values(entry))
	if !ok {
		// The client and the server are one process.
		cpu, ok = result.Summarize(result.TotalCPU.Values(entry))
	}
	if !ok || entry.Profile == nil || entry.Profile.Samples == 0 {
		return Breakdown{}, false
	}
	return Breakdown{Total: cpu.Median, profile: entry.Profile}, true
}

// Layer returns the time per call spent in one layer.
func (b Breakdown) Layer(layer string) float64 {
	share := 0.0
	for _, cost := range b.profile.Costs {
		if cost.Layer == layer {
			share += cost.Share
		}
	}
	return share * b.Total
}

// A Gap is extra time per call, in nanoseconds, in a layer or in one of its functions.
type Gap struct {
	Name      string
	Extra     float64
	Functions []Gap // for a layer, those that gained the most, if any stands out
}

// Gaps lists the layers in which b spends more than faster does, largest first.
func (b Breakdown) Gaps(faster Breakdown) []Gap {
	var gaps []Gap
	for _, layer := range Layers {
		gap := Gap{Name: layer, Extra: b.Layer(layer) - faster.Layer(layer)}
		if gap.Extra < minGapShare*b.Total || !b.standsOut(b.Layer(layer), faster, faster.Layer(layer)) {
			continue
		}
		theirs := map[string]float64{}
		for _, cost := range faster.profile.Costs {
			if cost.Layer == layer {
				theirs[cost.Function] = cost.Share * faster.Total
			}
		}
		for _, cost := range b.profile.Costs {
			ours := cost.Share * b.Total
			if cost.Layer == layer && b.standsOut(ours, faster, theirs[cost.Function]) {
				gap.Functions = append(gap.Functions, Gap{Name: cost.Function, Extra: ours - theirs[cost.Function]})
			}
		}
		slices.SortStableFunc(gap.Functions, largestFirst)
		gap.Functions = gap.Functions[:min(len(gap.Functions), functionsPerGap)]
		gaps = append(gaps, gap)
	}
	slices.SortStableFunc(gaps, largestFirst)
	return gaps
}

// standsOut reports whether b's time ours exceeds other's time theirs by more than chance.
func (b Breakdown) standsOut(ours float64, other Breakdown, theirs float64) bool {
	ourSample, theirSample := b.Total/float64(b.profile.Samples), other.Total/float64(other.profile.Samples)
	// The variance of a count of samples is the count. A short profile may have
	// missed a function altogether, so the other's count is taken as at least one.
	variance := ours*ourSample + max(theirs, theirSample)*theirSample
	return math.Round(ours/ourSample) >= minGapSamples && ours-theirs >= minGapDeviations*math.Sqrt(variance)
}

func largestFirst(a, b Gap) int { return cmp.Compare(b.Extra, a.Extra) }
