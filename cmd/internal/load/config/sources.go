package config

import (
	"encoding/json"
	"slices"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Protos returns every proto source, in the order given.
func (c *Config) Protos() []string { return joinSources(c.Proto, c.MoreProtos) }

// Protosets returns every descriptor set, in the order given.
func (c *Config) Protosets() []string { return joinSources(c.Protoset, c.MoreProtosets) }

func joinSources(first string, more []string) []string {
	return slices.DeleteFunc(append([]string{first}, more...), func(path string) bool { return path == "" })
}

// sourcesValue is a list whose first item has a field of its own, because
// ghz's files and reports hold only one.
type sourcesValue struct {
	listValue
	first *string
	more  *[]string
}

func sources(first *string, more *[]string) value {
	return &sourcesValue{listValue: listValue{to: new([]string)}, first: first, more: more}
}

func (s *sourcesValue) set(text string) error {
	defer s.store()
	return s.listValue.set(text)
}

func (s *sourcesValue) decode(n *tree.Node, origin string) error {
	defer s.store()
	return s.listValue.decode(n, origin)
}

func (s *sourcesValue) store() {
	*s.first, *s.more = "", nil
	if all := *s.to; len(all) > 0 {
		*s.first, *s.more = all[0], append(*s.more, all[1:]...)
	}
}

func (s *sourcesValue) MarshalJSON() ([]byte, error) {
	if len(*s.more) == 0 {
		return json.Marshal(*s.first)
	}
	return json.Marshal(joinSources(*s.first, *s.more))
}
