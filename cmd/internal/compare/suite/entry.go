package suite

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// reservedKeys are the load settings that a comparison decides for itself.
var reservedKeys = []string{"host", "duration", "warm-up", "output", "format", "max-details", "progress",
	"threshold", "find-max-rate", "start-at", "metrics"}

// requestKeys only describe the call and its request, which is all that a
// client command is told unless it asks for ${config}.
var requestKeys = []string{"call", "proto", "protoset", "import-paths", "data", "data-file", "binary-file",
	"connections", "concurrency", "insecure", "skiptls", "protocol", "rps"}

// h2loadKeys are the load settings that h2load can honour.
var h2loadKeys = []string{"call", "proto", "protoset", "import-paths", "data", "data-file", "binary-file",
	"connections", "concurrency", "insecure", "skiptls", "protocol", "codec", "http", "twirp-prefix", "metadata", "timeout"}

// entry merges what the suite, the scenario and the contestant say, the later winning.
func (p *parser) entry(d *draft, c *Contestant) *Entry {
	entry := &Entry{Contestant: c, load: config.Default()}
	if c.start != nil {
		entry.Start = slices.Concat(c.start, d.args)
	} else if d.Generator != Client || d.args != nil {
		p.failf(d.node, "scenario %q needs a server, and %s has no start command", d.Group, c.Name)
	}
	var allowed []string
	switch d.Generator {
	case H2load:
		allowed = h2loadKeys
		entry.load.Timeout = 0 // h2load sends a deadline only when the suite asks for one
	case Client:
		client := d.client
		if client == nil {
			client = c.client
		}
		if client == nil {
			p.failf(d.node, "scenario %q needs a client command, and %s has none", d.Group, c.Name)
		}
		entry.Client = slices.Concat(client, d.clientArgs)
		if !entry.Client.Uses("config") {
			allowed = requestKeys
		}
		entry.load.Concurrency = 1
	}
	for _, n := range slices.Concat(d.loads, p.loads[c]) {
		for _, member := range n.Kids {
			key := strings.ToLower(member.Key)
			if slices.Contains(reservedKeys, key) {
				p.failf(&member, "godwit compare sets this itself")
			}
			p.apply(&entry.load, &tree.Node{Kind: tree.Object, Line: member.Line, Kids: []tree.Node{member}})
			if allowed != nil && !slices.Contains(allowed, key) {
				p.failf(&member, "the %s generator of scenario %q cannot honour this", d.Generator, d.Group)
			}
		}
		if n.Kind != tree.Object {
			p.failf(n, "expected the keys and values of a godwit load config, found %s", n.Kind)
		}
	}
	p.resolvePaths(d.node, &entry.load)
	entry.dataFiles = p.dataFiles(d.node, &entry.load)
	return entry
}

func (p *parser) apply(c *config.Config, n *tree.Node) {
	if p.err != nil {
		return
	}
	unknownKeys, err := c.Apply(p.file, n)
	p.err = err
	if len(unknownKeys) > 0 {
		p.err = errors.New(unknownKeys[0])
	}
}

// resolvePaths makes a suite mean the same from any working directory.
func (p *parser) resolvePaths(scenario *tree.Node, c *config.Config) {
	roots := []string{p.suite.Dir}
	for _, root := range c.ImportPaths {
		roots = append(roots, p.suite.Path(root))
	}
	if len(c.Protos()) > 0 {
		c.ImportPaths = roots
	}
	// The lists may be shared with other entries.
	c.MoreProtos, c.MoreProtosets = slices.Clone(c.MoreProtos), slices.Clone(c.MoreProtosets)
	files := []*string{&c.Protoset, &c.CACert, &c.Cert, &c.Key, &c.DataFile, &c.BinaryFile, &c.MetadataFile, &c.Feed}
	for i := range c.MoreProtosets {
		files = append(files, &c.MoreProtosets[i])
	}
	for _, path := range files {
		*path = p.existing(scenario, *path)
	}
	c.Proto = p.protoPath(c.Proto)
	for i, proto := range c.MoreProtos {
		c.MoreProtos[i] = p.protoPath(proto)
	}
}

// existing resolves the path of a file that must exist, unless the path is empty.
func (p *parser) existing(scenario *tree.Node, path string) string {
	path = p.suite.Path(path)
	if _, err := os.Stat(path); err != nil && path != "" {
		p.failf(scenario, "%v", err)
	}
	return path
}

// protoPath leaves alone a name that is to be found on the import paths.
func (p *parser) protoPath(name string) string {
	if _, err := os.Stat(p.suite.Path(name)); err != nil {
		return name
	}
	return p.suite.Path(name)
}

// dataFiles lists the files that a config's requests come from, those of its steps included.
func (p *parser) dataFiles(scenario *tree.Node, c *config.Config) []string {
	files := []string{c.DataFile, c.BinaryFile, c.MetadataFile, c.Feed}
	steps := slices.Clone(c.Setup)
	for _, s := range c.Scenarios {
		steps = append(steps, s.Steps...)
	}
	for i := range steps {
		own, _ := new(config.Config).ForStep(&steps[i]) // each step was checked as it was read
		for _, path := range []string{own.DataFile, own.BinaryFile, own.MetadataFile, own.Feed} {
			files = append(files, p.existing(scenario, path))
		}
	}
	return slices.DeleteFunc(files, func(path string) bool { return path == "" })
}

// check refuses an entry that its generator could not run as written.
func (d *draft) check(entry *Entry) error {
	c := entry.load
	c.Host = "localhost:1" // the real one is known when the server starts
	if d.Generator == Client && !entry.Client.Uses("call") && !entry.Client.Uses("request") && !entry.Client.Uses("config") {
		c.Call = "unused.Service/Method"
	}
	if err := c.Validate(); err != nil {
		return err
	}
	hasPayload := strings.Contains(c.Data.Text, textPlaceholder) || strings.Contains(c.Data.Text, bytesPlaceholder)
	hasSize := slices.ContainsFunc(d.axes, func(a axis) bool { return a.name == sizeAxis })
	paced := d.Rate != 0 || c.RPS != 0
	switch {
	case hasPayload && !hasSize:
		return fmt.Errorf("its data has %s or %s, so its sweep needs a size", textPlaceholder, bytesPlaceholder)
	case hasSize && !hasPayload && !entry.Client.Uses("size"):
		return fmt.Errorf("its sweep has a size, so its data needs %s or %s", textPlaceholder, bytesPlaceholder)
	case d.Rate != 0 && c.RPS != 0:
		return errors.New("rate and rps both set the rate; keep one")
	case d.Generator == Client && paced && !entry.Client.Uses("rps") && !entry.Client.Uses("config"):
		return errors.New("it sets a rate, so the client command needs ${rps} or ${config}")
	case entry.NeedsRequest(d.Generator) && c.Proto == "" && c.Protoset == "":
		return fmt.Errorf("the %s generator needs proto or protoset, to encode the request", d.Generator)
	case entry.NeedsRequest(d.Generator) && (c.Reflect || c.Feed != "" || c.Setup != nil || c.Scenarios != nil):
		return errors.New("${request} is encoded before any server runs, so it takes no reflect, feed, setup or scenarios")
	case d.Generator == H2load:
		return checkH2load(&c, entry.Contestant)
	}
	return nil
}

// NeedsRequest reports whether the generator must be handed an encoded request.
func (e *Entry) NeedsRequest(generator string) bool {
	return generator == H2load || e.Client.Uses("request")
}

func checkH2load(c *config.Config, contestant *Contestant) error {
	switch {
	case c.Protocol == "lean" || c.HTTP == "3":
		return errors.New("h2load speaks HTTP/1.1 and HTTP/2 only")
	case strings.HasPrefix(contestant.Address, "unix:"):
		return errors.New("h2load needs a TCP address")
	case c.Concurrency%c.Connections != 0:
		return errors.New("h2load needs a concurrency that is a multiple of the connections")
	case c.HTTP == "1.1" && c.Concurrency != c.Connections:
		return errors.New("over HTTP/1.1, h2load needs as many connections as concurrency")
	case !c.Insecure && !c.SkipTLS:
		return errors.New("h2load verifies no certificate; set insecure or skipTLS")
	case strings.Contains(c.Data.Text+c.Metadata.Text, "{{"):
		return errors.New("h2load sends one constant request, so it takes no templates")
	}
	return nil
}
