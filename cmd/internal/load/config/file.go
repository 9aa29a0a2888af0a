package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Read returns the defaults overlaid with the config file at path, and a
// warning for each key that is not a setting or is doubtful.
func Read(path string) (Config, []string, error) {
	c := Default()
	// ghz has other defaults for these two once a file is in use.
	c.Workers.Start, c.Workers.Step = 1, 0
	content, err := textfile.Read(path)
	if err != nil {
		return c, nil, err
	}
	root, err := parse(filepath.Ext(path), content)
	var unread []string
	// ghz stops reading at the end of the first document.
	if fault, ok := errors.AsType[*tree.Error](err); ok && fault.Before != nil && fault.Before.Kind == tree.Object {
		root, err = fault.Before, nil
		unread = []string{fmt.Sprintf("%s:%d: only the first document is used, and the text after it is not", path, fault.Line)}
	}
	if err != nil {
		return c, nil, fmt.Errorf("%s:%w", path, err)
	}
	warnings, err := c.Apply(path, root)
	return c, slices.Concat(unread, warnings, c.blankTotal(path, root)), err
}

// blankTotal warns of a total without a value that leaves the default in force.
// ghz reads one in YAML as 0, and runs until it is interrupted.
func (c *Config) blankTotal(file string, root *tree.Node) (warnings []string) {
	if c.Total > 0 || c.Endless || c.Duration > 0 || c.MaxDuration > 0 {
		return nil
	}
	for _, member := range root.Kids {
		if strings.EqualFold(member.Key, "total") && member.Kind == tree.Null {
			warnings = append(warnings, fmt.Sprintf("%s:%d: total has no value, so its default of %d applies; a total of 0 runs until interrupted",
				file, member.Line, DefaultTotal))
		}
	}
	return warnings
}

var tomlAssignment = regexp.MustCompile(`(?m)^\s*[\w"-]+\s*=`)

func parse(extension, content string) (*tree.Node, error) {
	switch strings.ToLower(extension) {
	case ".json":
		return tree.ParseJSON(content)
	case ".toml":
		return tree.ParseTOML(content)
	case ".yaml", ".yml":
		return tree.ParseYAML(content)
	}
	root, tomlErr := tree.ParseTOML(content)
	if tomlErr == nil {
		return root, nil
	}
	root, jsonErr := tree.ParseJSON(content)
	if jsonErr == nil {
		return root, nil
	}
	root, yamlErr := tree.ParseYAML(content)
	// Of three complaints, only the one about the intended format helps.
	switch {
	case yamlErr == nil && root.Kind == tree.Object:
		return root, nil
	case strings.HasPrefix(strings.TrimSpace(content), "{"):
		return nil, jsonErr
	case tomlAssignment.MatchString(content):
		return nil, tomlErr
	}
	return root, yamlErr
}

// Apply overlays c with an object of config keys, which may be part of a larger
// file. It returns a warning for each key that is not a setting.
func (c *Config) Apply(file string, root *tree.Node) (warnings []string, err error) {
	if root.Kind == tree.Null {
		return nil, nil
	}
	if root.Kind != tree.Object {
		return nil, fmt.Errorf("%s:%d: expected keys and values, found %s", file, root.Line, root.Kind)
	}
	keys := c.keys()
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.name
	}
	seen := map[int]int{} // index of a key -> its line
	values := map[int]tree.Node{}
	for _, member := range root.Kids {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, member.Key) })
		if i < 0 {
			warnings = append(warnings, fmt.Sprintf("%s:%d: unknown key %q%s", file, member.Line, member.Key, tree.Suggest(member.Key, names)))
			continue
		}
		if line, twice := seen[i]; twice {
			var outcome string
			member, outcome = repeated(names[i], values[i], member)
			warnings = append(warnings, fmt.Sprintf("%s:%d: %s: already set on line %d; %s", file, member.Line, member.Key, line, outcome))
		}
		seen[i], values[i] = member.Line, member
	}
	for _, i := range slices.SortedFunc(maps.Keys(values), func(a, b int) int { return cmp.Or(seen[a]-seen[b], a-b) }) {
		member := values[i]
		if member.Kind == tree.Null {
			continue
		}
		if names[i] == "data" && member.Kind == tree.Object && member.Member("") != nil {
			warnings = append(warnings, fmt.Sprintf("%s:%d: data: a key without a name is not sent", file, member.Member("").Line))
			member.Kids = slices.DeleteFunc(slices.Clone(member.Kids), func(kid tree.Node) bool { return kid.Key == "" })
		}
		err := keys[i].value.decode(&member, file)
		if _, placed := errors.AsType[placedError](err); placed {
			return warnings, err
		}
		switch {
		case isLeniency(err):
			warnings = append(warnings, fmt.Sprintf("%s:%d: %s: %v", file, member.Line, member.Key, err))
		case err != nil:
			return warnings, fmt.Errorf("%s:%d: %s: %w", file, member.Line, member.Key, err)
		}
	}
	total := values[slices.Index(names, "total")]
	if total.Kind != tree.Null {
		c.Endless = c.Total == 0 && c.Duration == 0 && c.MaxDuration == 0
	}
	if total.Kind != tree.Null && c.Endless {
		warnings = append(warnings, fmt.Sprintf("%s:%d: with a total of 0 and no duration, the run goes on until it is interrupted", file, total.Line))
	}
	return warnings, nil
}

// repeated returns what a key stands for once it is given again, as in ghz, and says so.
func repeated(name string, earlier, later tree.Node) (tree.Node, string) {
	isMap := name == "metadata" || name == "reflect-metadata" || name == "tags"
	switch {
	case isMap && earlier.Kind == tree.Object && later.Kind == tree.Object:
		later.Kids = slices.Concat(earlier.Kids, later.Kids)
		return later, "the two are merged"
	case later.Kind == tree.Null && earlier.IsScalar():
		earlier.Line = later.Line
		return earlier, "that value is kept, as this one is empty"
	}
	return later, "the last value is used"
}

func (c *Config) keys() []setting {
	flags := slices.DeleteFunc(c.settings(), func(s setting) bool { return s.name == binaryFlag })
	return append(flags, c.fileSettings()...)
}

// MarshalJSON returns a config file that Read turns back into c. It leaves
// out the core count when that is the default, which the reader then takes
// from its own CPU affinity.
func (c Config) MarshalJSON() ([]byte, error) {
	members := map[string]json.Marshaler{}
	for _, key := range c.keys() {
		members[key.name] = key.value
	}
	if c.CPUs == Default().CPUs {
		delete(members, "cpus")
	}
	if c.Total == 0 {
		delete(members, "total")
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(members)
	return out.Bytes(), err
}
