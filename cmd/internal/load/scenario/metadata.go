package scenario

import (
	"errors"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// overlay returns the run's metadata with a step's own keys laid over it.
func overlay(shared, own config.Document) (config.Document, error) {
	if strings.TrimSpace(shared.Text) == "" {
		return own, nil
	}
	if strings.TrimSpace(own.Text) == "" {
		return shared, nil
	}
	under, over := object(shared), object(own)
	if under == nil || over == nil {
		return own, errors.New("the metadata of the run and of the step can be joined only if each is one JSON object")
	}
	for _, member := range under.Kids {
		if !slices.ContainsFunc(over.Kids, func(kid tree.Node) bool { return strings.EqualFold(kid.Key, member.Key) }) {
			over.Kids = append(over.Kids, member)
		}
	}
	return config.Document{Text: over.PlacedJSON(1), Origin: own.Origin}, nil
}

// withoutUnsaved leaves out the keys that need a variable which is not saved
// yet, so that a token can be set for every call and the login goes without it.
func (b *compiler) withoutUnsaved(metadata config.Document, saved []string) config.Document {
	root := object(metadata)
	if root == nil || b.config.DisableTemplateData {
		return metadata
	}
	set := templates.NewSet(!b.config.DisableTemplateFunctions)
	root.Kids = slices.DeleteFunc(root.Kids, func(member tree.Node) bool {
		parsed, _ := set.Parse(member.JSON(), member.Line) // a mistake stays, and is reported with the step
		return slices.ContainsFunc(parsed.Uses().Variables, func(name string) bool { return !slices.Contains(saved, name) })
	})
	return config.Document{Text: root.PlacedJSON(1), Origin: metadata.Origin}
}

// object returns nil unless d is one JSON object before it is rendered.
func object(d config.Document) *tree.Node {
	root, err := tree.ParseJSON(d.Text)
	if err != nil || root.Kind != tree.Object {
		return nil
	}
	return root
}
