package profiles

import (
	"cmp"
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	functionsPerGap = 3
	// minGapSamples keeps a gap of a sample or two, which is chance, out of reports.
	minGapSamples = 3
	minGapShare   = 0.02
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
	Functions []Gap // for a layer, the functions that gained the most
}

// Gaps lists the layers in which b spends more than faster does, largest first.
func (b Breakdown) Gaps(faster Breakdown) []Gap {
	threshold := b.Total * max(minGapShare, minGapSamples/float64(b.profile.Samples))
	var gaps []Gap
	for _, layer := range Layers {
		gap := Gap{Name: layer, Extra: b.Layer(layer) - faster.Layer(layer)}
		if gap.Extra < threshold {
			continue
		}
		theirs := map[string]float64{}
		for _, cost := range faster.profile.Costs {
			if cost.Layer == layer {
				theirs[cost.Function] = cost.Share * faster.Total
			}
		}
		for _, cost := range b.profile.Costs {
			if extra := cost.Share*b.Total - theirs[cost.Function]; cost.Layer == layer && extra > 0 {
				gap.Functions = append(gap.Functions, Gap{Name: cost.Function, Extra: extra})
			}
		}
		slices.SortStableFunc(gap.Functions, largestFirst)
		gap.Functions = gap.Functions[:min(len(gap.Functions), functionsPerGap)]
		gaps = append(gaps, gap)
	}
	slices.SortStableFunc(gaps, largestFirst)
	return gaps
}

func largestFirst(a, b Gap) int { return cmp.Compare(b.Extra, a.Extra) }
