package suite

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// The limits of a suite.
const (
	MaxRounds   = 1000
	MinDuration = 10 * time.Millisecond
	maxEntries  = 10_000 // contestants times scenarios, after sweeps
	maxSize     = 256 << 20
	maxCores    = 1024
)

// Read opens a suite file.
func Read(path string) (*Suite, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads a suite. Its directory and default name come from path.
func Parse(path, text string) (*Suite, error) {
	root, err := tree.ParseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", path, err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	p := &parser{reader: reader{file: path}, loads: map[*Contestant][]*tree.Node{}}
	p.suite = &Suite{Name: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), Dir: dir}
	p.root(root)
	if p.err != nil {
		return nil, p.err
	}
	return p.suite, nil
}

type parser struct {
	reader
	suite   *Suite
	loads   map[*Contestant][]*tree.Node // each contestant's own load settings
	entries int
}

// A draft is a scenario as written, before its sweep is expanded.
type draft struct {
	Scenario
	node             *tree.Node
	contestants      []*Contestant
	client           Command
	args, clientArgs Command
	loads            []*tree.Node // applied in order
	axes             []axis
}

// sharedKeys are those that the top of the file sets for every scenario, and a scenario for itself.
func (p *parser) sharedKeys(d *draft, others keys) keys {
	var metrics []string
	for _, metric := range result.Metrics {
		metrics = append(metrics, metric.Name)
	}
	maps.Copy(others, keys{
		"rounds":        func(n *tree.Node) { d.Timing.Rounds = p.count(n, MaxRounds) },
		"warmup":        func(n *tree.Node) { d.Timing.Warmup = p.duration(n, 0) },
		"duration":      func(n *tree.Node) { d.Timing.Duration = p.duration(n, MinDuration) },
		"profile":       func(n *tree.Node) { d.Timing.Profile = p.duration(n, 0) },
		"ready-timeout": func(n *tree.Node) { d.Timing.Ready = p.duration(n, MinDuration) },
		"generator":     func(n *tree.Node) { d.Generator = p.choice(n, []string{Load, H2load, Client}) },
		"metric":        func(n *tree.Node) { d.Metric = p.choice(n, metrics) },
		"cores":         func(n *tree.Node) { d.Cores = p.count(n, maxCores) },
		"load":          func(n *tree.Node) { d.loads = append(slices.Clip(d.loads), n) },
	})
	return others
}

func (p *parser) root(root *tree.Node) {
	defaults := draft{Scenario: Scenario{Generator: Load, Timing: Timing{
		Rounds: 6, Warmup: time.Second, Duration: 2 * time.Second, Profile: 3 * time.Second, Ready: 30 * time.Second,
	}}}
	var contestants, scenarios []*tree.Node
	p.object(root, p.sharedKeys(&defaults, keys{
		"name":        func(n *tree.Node) { p.suite.Name = p.text(n) },
		"dir":         p.dir,
		"contestants": func(n *tree.Node) { contestants = p.list(n) },
		"scenarios":   func(n *tree.Node) { scenarios = p.list(n) },
	}))
	if contestants == nil || scenarios == nil {
		p.failf(root, "a suite needs contestants and scenarios")
	}
	for _, n := range contestants {
		p.contestant(n)
	}
	defaults.contestants = p.suite.Contestants
	for _, n := range scenarios {
		if d := p.scenario(n, defaults); p.err == nil {
			p.expand(d)
		}
	}
}

func (p *parser) dir(n *tree.Node) {
	p.suite.Dir = p.suite.Path(p.text(n))
	if info, err := os.Stat(p.suite.Dir); err != nil || !info.IsDir() {
		p.failf(n, "%s is not a directory", p.suite.Dir)
	}
}

// Path resolves a path that the suite names.
func (s *Suite) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(s.Dir, path)
}

func (p *parser) contestant(node *tree.Node) {
	c := new(Contestant)
	p.object(node, keys{
		"name":   func(n *tree.Node) { c.Name = p.text(n) },
		"build":  func(n *tree.Node) { c.Build = p.text(n) },
		"start":  func(n *tree.Node) { c.start = p.command(n, serverPlaceholders) },
		"client": func(n *tree.Node) { c.client = p.command(n, clientPlaceholders) },
		"binary": func(n *tree.Node) { c.Binary = p.suite.Path(p.text(n)) },
		"load":   func(n *tree.Node) { p.loads[c] = append(p.loads[c], n) },
		"protocol": func(n *tree.Node) {
			p.loads[c] = append(p.loads[c], &tree.Node{Kind: tree.Object, Line: n.Line, Kids: []tree.Node{*n}})
		},
		"address": func(n *tree.Node) {
			c.Address = p.text(n)
			if _, _, err := net.SplitHostPort(c.Address); err != nil && !strings.HasPrefix(c.Address, "unix:") {
				p.failf(n, "expected host:port or unix:PATH, found %q", c.Address)
			}
		},
		"pprof": func(n *tree.Node) {
			c.Pprof = p.text(n)
			if u, err := url.Parse(c.Pprof); err != nil || u.Host == "" || !strings.HasPrefix(u.Scheme, "http") {
				p.failf(n, "expected a URL such as http://127.0.0.1:6060/debug/pprof, found %q", c.Pprof)
			}
		},
		"env": func(n *tree.Node) {
			if n.Kind != tree.Object {
				p.failf(n, "expected names and values, found %s", n.Kind)
			}
			for _, variable := range n.Kids {
				c.Env = append(c.Env, variable.Key+"="+p.text(&variable))
			}
		},
	})
	switch {
	case c.Name == "":
		p.failf(node, "a contestant needs a name")
	case p.named(c.Name) != nil:
		p.failf(node, "there is already a contestant named %q", c.Name)
	case c.start == nil && c.client == nil:
		p.failf(node, "contestant %q needs a start command", c.Name)
	case c.start != nil && c.Address == "" && !c.start.Uses("address") && !c.start.Uses("port"):
		p.failf(node, "contestant %q needs an address, or ${address} or ${port} in its start command", c.Name)
	}
	p.suite.Contestants = append(p.suite.Contestants, c)
}

func (p *parser) named(name string) *Contestant {
	for _, c := range p.suite.Contestants {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func (p *parser) scenario(node *tree.Node, d draft) *draft {
	d.node = node
	p.object(node, p.sharedKeys(&d, keys{
		"name":        func(n *tree.Node) { d.Group = p.text(n) },
		"contestants": func(n *tree.Node) { d.contestants = p.lineup(n) },
		"args":        func(n *tree.Node) { d.args = p.command(n, serverPlaceholders) },
		"client":      func(n *tree.Node) { d.client = p.command(n, clientPlaceholders) },
		"client-args": func(n *tree.Node) { d.clientArgs = p.command(n, clientPlaceholders) },
		"sweep":       func(n *tree.Node) { d.axes = p.sweep(n) },
		"rate": func(n *tree.Node) {
			percent, isPercent := strings.CutSuffix(n.Text, "%")
			share, err := strconv.ParseFloat(percent, 64)
			d.Rate = share / 100
			if err != nil || !isPercent || !(share > 0 && share <= 100) {
				p.failf(n, "expected a share of the top rate such as 50%%, found %s; a fixed rate is load's rps", describe(n))
			}
		},
	}))
	if d.client != nil && node.Member("generator") == nil {
		d.Generator = Client
	}
	switch {
	case d.Group == "":
		p.failf(node, "a scenario needs a name")
	case d.Generator != Client && (d.client != nil || d.clientArgs != nil):
		p.failf(node, "scenario %q sets a client command, but its generator is %s", d.Group, d.Generator)
	case d.Generator == H2load && d.Rate != 0:
		p.failf(node, "scenario %q sets a rate, which h2load cannot keep", d.Group)
	case d.Rate != 0:
		d.Metric = cmp.Or(d.Metric, "p99")
	case slices.ContainsFunc(d.contestants, func(c *Contestant) bool { return c != nil && c.start == nil }):
		d.Metric = cmp.Or(d.Metric, result.TotalCPU.Name)
	default:
		d.Metric = cmp.Or(d.Metric, result.ServerCPU.Name)
	}
	return &d
}

func (p *parser) lineup(list *tree.Node) []*Contestant {
	var names []string
	for _, c := range p.suite.Contestants {
		names = append(names, c.Name)
	}
	var lineup []*Contestant
	for _, n := range p.list(list) {
		c := p.named(p.text(n))
		if c == nil {
			p.failf(n, "no contestant is named %q%s", n.Text, tree.Suggest(n.Text, names))
		} else if slices.Contains(lineup, c) {
			p.failf(n, "%q is listed twice", n.Text)
		}
		lineup = append(lineup, c)
	}
	return lineup
}
