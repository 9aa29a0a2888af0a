package config

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/cmd/internal/onceflag"
)

// Flags remembers the flags of a command line, so that they can be laid over
// a config file that is known only once all of them are parsed.
type Flags struct {
	file  string
	given []assignment
}

type assignment struct{ name, text string }

// AddFlags adds every flag of a load run to set.
func AddFlags(set *pflag.FlagSet) *Flags {
	defaults := Default()
	return addFlags(set, defaults.settings())
}

// AddConnectionFlags adds the flags that a single call needs to set.
func AddConnectionFlags(set *pflag.FlagSet) *Flags {
	defaults := Default()
	return addFlags(set, defaults.connectionSettings())
}

func addFlags(set *pflag.FlagSet, settings []setting) *Flags {
	f := new(Flags)
	set.SortFlags = false
	set.StringVar(&f.file, "config", "", "JSON, TOML or YAML `file` whose keys are the long flag names")
	onceflag.Guard(set)
	for _, s := range settings {
		if s.name == hostKey {
			continue
		}
		flag := set.VarPF(&flagValue{flags: f, setting: s}, s.name, s.short, s.usage)
		if _, ok := s.value.(*scalar[bool]); ok {
			flag.NoOptDefVal = "true"
			negation := set.VarPF(&flagValue{flags: f, setting: s, negated: true}, "no-"+s.name, "", "")
			negation.NoOptDefVal, negation.Hidden = "true", true
		}
	}
	return f
}

// Resolve returns the defaults, overlaid with the config file and then with
// the flags, and the file's warnings. An empty host leaves the file's.
func (f *Flags) Resolve(host string) (c Config, warnings []string, err error) {
	c = Default()
	if f.file != "" {
		c, warnings, err = Read(f.file)
		if err != nil {
			return c, warnings, err
		}
	}
	values := map[string]value{}
	for _, s := range c.settings() {
		values[s.name] = s.value
	}
	for _, a := range f.given {
		err := values[a.name].set(a.text)
		switch {
		case isLeniency(err):
			warnings = append(warnings, fmt.Sprintf("--%s: %v", a.name, err))
		case err != nil:
			return c, warnings, err
		}
	}
	if slices.ContainsFunc(f.given, func(a assignment) bool { return a.name == "total" }) {
		c.Endless = c.Total == 0
	}
	if host != "" {
		c.Host = host
	}
	c.Insecure = c.Insecure || c.hasPlaintextURL()
	return c, append(warnings, c.unused()...), nil
}

// flagValue checks a flag against a scratch Config and records it.
type flagValue struct {
	flags   *Flags
	setting setting
	negated bool
}

func (v *flagValue) Set(text string) error {
	err := v.setting.value.set(text)
	if err != nil && !isLeniency(err) { // Resolve warns of a leniency.
		return err
	}
	if v.negated {
		text = strconv.FormatBool(v.String() != "true")
	}
	// A list keeps every value, and --no-FLAG exists to undo a boolean.
	_, collects := v.setting.value.(interface{ split(string) []string })
	single := !collects && v.Type() != "bool"
	for _, earlier := range v.flags.given {
		if single && earlier.name == v.setting.name && earlier.text != text {
			return onceflag.Repeated(earlier.text)
		}
	}
	v.flags.given = append(v.flags.given, assignment{v.setting.name, text})
	return nil
}

func (v *flagValue) String() string { return v.setting.value.String() }

func (v *flagValue) Type() string {
	if _, ok := v.setting.value.(*scalar[bool]); ok {
		return "bool"
	}
	return "value"
}
