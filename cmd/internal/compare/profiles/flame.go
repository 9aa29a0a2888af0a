package profiles

import (
	"cmp"
	"slices"

	"github.com/google/pprof/profile"
)

// A Frame is a function and everything it called: one box of a flame graph.
type Frame struct {
	Name     string
	Layer    string
	Value    int64
	Children []*Frame // sorted by name
}

// Flame merges a profile's stacks into a tree, weighing each by the profile's
// default sample type, or by its last if it names none.
func Flame(p *profile.Profile) *Frame {
	root := &Frame{Name: "all", Layer: Scheduler}
	index, err := p.SampleIndexByName(p.DefaultSampleType)
	if err != nil || index < 0 {
		return root
	}
	for _, sample := range p.Sample {
		frames, value := stack(sample), sample.Value[index]
		if len(frames) == 0 || value <= 0 {
			continue
		}
		frame := root
		frame.Value += value
		for _, function := range slices.Backward(frames) {
			frame = frame.child(function)
			frame.Value += value
		}
	}
	return root
}

func (f *Frame) child(function *profile.Function) *Frame {
	i, found := slices.BinarySearchFunc(f.Children, function.Name, func(child *Frame, name string) int {
		return cmp.Compare(child.Name, name)
	})
	if !found {
		f.Children = slices.Insert(f.Children, i, &Frame{Name: function.Name, Layer: cmp.Or(layerOf(function), f.Layer)})
	}
	return f.Children[i]
}
