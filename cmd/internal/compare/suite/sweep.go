package suite

import (
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// The axes of a sweep.
const (
	sizeAxis        = "size"
	connectionsAxis = "connections"
	concurrencyAxis = "concurrency"
	depthAxis       = "calls-per-connection"
)

type axis struct {
	name   string
	values []int
}

func (p *parser) sweep(node *tree.Node) []axis {
	var axes []axis
	read := func(n *tree.Node) {
		items := []*tree.Node{n}
		if !n.IsScalar() {
			items = p.list(n)
		}
		a := axis{name: n.Key}
		for _, item := range items {
			if a.name == sizeAxis {
				a.values = append(a.values, p.size(item))
			} else {
				a.values = append(a.values, p.count(item, config.MaxWorkers))
			}
		}
		axes = append(axes, a)
	}
	p.object(node, keys{sizeAxis: read, connectionsAxis: read, concurrencyAxis: read, depthAxis: read})
	if node.Member(concurrencyAxis) != nil && node.Member(depthAxis) != nil {
		p.failf(node, "%s and %s both set the number of callers; keep one", concurrencyAxis, depthAxis)
	}
	return axes
}

// expand adds one scenario for each combination of the draft's axes.
func (p *parser) expand(d *draft) {
	points := 1
	for _, a := range d.axes {
		points = min(points*len(a.values), maxEntries+1)
	}
	p.entries += points * len(d.contestants)
	if p.entries > maxEntries {
		p.failf(d.node, "the suite has more than %d pairs of contestant and scenario", maxEntries)
		return
	}
	var entries []*Entry
	for _, contestant := range d.contestants {
		entries = append(entries, p.entry(d, contestant))
	}
	for i := 0; i < points && p.err == nil; i++ {
		p.addPoint(d, entries, i, points)
	}
}

// addPoint adds the combination at index i, counting with the last axis fastest.
func (p *parser) addPoint(d *draft, entries []*Entry, i, points int) {
	scenario := d.Scenario
	scenario.Name = d.Group
	point := map[string]int{}
	for _, a := range d.axes {
		points /= len(a.values)
		parameter := result.Parameter{Name: a.name, Value: a.values[i/points%len(a.values)]}
		point[a.name] = parameter.Value
		if len(a.values) > 1 {
			scenario.Sweep = append(scenario.Sweep, parameter)
			scenario.Name += " " + parameter.String()
		}
	}
	if slices.ContainsFunc(p.suite.Scenarios, func(s *Scenario) bool { return s.Name == scenario.Name }) {
		p.failf(d.node, "there is already a scenario named %q", scenario.Name)
	}
	scenario.Size = point[sizeAxis]
	for _, template := range entries {
		entry := *template
		if n, ok := point[connectionsAxis]; ok {
			entry.load.Connections = n
		}
		if n, ok := point[concurrencyAxis]; ok {
			entry.load.Concurrency = n
		}
		if n, ok := point[depthAxis]; ok {
			entry.load.Concurrency = n * entry.load.Connections
		}
		if err := d.check(&entry); err != nil {
			p.failf(d.node, "scenario %q with %s: %v", scenario.Name, entry.Contestant.Name, err)
		}
		scenario.Entries = append(scenario.Entries, &entry)
	}
	p.suite.Scenarios = append(p.suite.Scenarios, &scenario)
}
