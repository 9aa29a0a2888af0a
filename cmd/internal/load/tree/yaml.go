package tree

import (
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxAliased bounds the values that aliases may add, which can otherwise
// grow exponentially with the size of the file.
const maxAliased = 1_000_000

var (
	yamlPlace    = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	leadingZeros = regexp.MustCompile(`^0\d+$`)
)

// ParseYAML reads one YAML document. A failure is an *Error.
func ParseYAML(text string) (*Node, error) {
	root := &Node{Line: 1}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			line := 1
			if m := yamlPlace.FindStringSubmatch(err.Error()); m != nil && m[1] != "" {
				line, _ = strconv.Atoi(m[1])
			}
			return nil, &Error{Line: line, Message: "invalid YAML: " + yamlPlace.ReplaceAllString(err.Error(), "") + invisible(text, line), Before: root}
		}
		if root.Kind != Null && len(document.Content) > 0 && document.Content[0].ShortTag() != "!!null" {
			return nil, &Error{Line: document.Content[0].Line, Message: "a second YAML document; keep one per file", Before: root}
		}
		n, err := fromYAML(&document)
		if err != nil {
			return nil, err
		}
		if n.Kind != Null {
			root = n
		}
	}
}

// fromYAML converts a parsed YAML value, expanding aliases and merge keys.
func fromYAML(y *yaml.Node) (*Node, error) {
	n, err := new(yamlConverter).convert(y, 0, false)
	return &n, err
}

type yamlConverter struct{ aliased int }

func (c *yamlConverter) convert(y *yaml.Node, depth int, inAlias bool) (Node, error) {
	n := Node{Line: y.Line}
	if inAlias {
		c.aliased++
	}
	if depth > MaxDepth || c.aliased > maxAliased {
		return n, &Error{Line: y.Line, Message: "nested too deeply, or aliases expand too far"}
	}
	switch y.Kind {
	case yaml.DocumentNode:
		if len(y.Content) > 0 {
			return c.convert(y.Content[0], depth, inAlias)
		}
	case yaml.AliasNode:
		return c.convert(y.Alias, depth+1, true)
	case yaml.ScalarNode:
		n, err := yamlScalar(y)
		if y.Style == 0 {
			n = withBare(n, y.Value)
		}
		return n, err
	case yaml.MappingNode:
		return c.mapping(y, depth, inAlias)
	case yaml.SequenceNode:
		n.Kind = Array
		for _, item := range y.Content {
			kid, err := c.convert(item, depth+1, inAlias)
			if err != nil {
				return n, err
			}
			n.Kids = append(n.Kids, kid)
		}
	}
	return n, nil
}

func (c *yamlConverter) mapping(y *yaml.Node, depth int, inAlias bool) (Node, error) {
	n := Node{Kind: Object, Line: y.Line}
	var merged []Node
	for i := 0; i+1 < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind != yaml.ScalarNode {
			return n, &Error{Line: key.Line, Message: `a key must be text; put a value that starts with {{ in quotes`}
		}
		kid, err := c.convert(y.Content[i+1], depth+1, inAlias)
		switch {
		case err != nil:
			return n, err
		case key.ShortTag() != "!!merge":
			kid.Key, kid.Line = key.Value, key.Line
			n.Kids = append(n.Kids, kid)
		case kid.Kind == Array:
			merged = append(merged, kid.Kids...)
		default:
			merged = append(merged, kid)
		}
	}
	for _, source := range merged {
		if source.Kind != Object {
			return n, &Error{Line: y.Line, Message: "<< merges only mappings"}
		}
		for _, kid := range source.Kids {
			if n.Member(kid.Key) == nil {
				n.Kids = append(n.Kids, kid)
			}
		}
	}
	return n, nil
}

func yamlScalar(y *yaml.Node) (Node, error) {
	n := Node{Kind: String, Line: y.Line, Text: y.Value}
	switch y.ShortTag() {
	case "!!null":
		n.Kind, n.Text = Null, ""
	case "!!binary":
		if err := y.Decode(&n.Text); err != nil {
			return n, &Error{Line: y.Line, Message: "!!binary needs base64"}
		}
	case "!!bool":
		n.Kind, n.Text = Bool, strconv.FormatBool(strings.EqualFold(y.Value, "true"))
	case "!!int", "!!float":
		if IsNumber(y.Value) {
			n.Kind = Number
			break
		}
		// 0123 may be a postcode or an identifier. As a string it suits both
		// text and numeric fields.
		if leadingZeros.MatchString(y.Value) {
			break
		}
		var value any
		if err := y.Decode(&value); err != nil {
			return n, &Error{Line: y.Line, Message: fmt.Sprintf("%q is not a number", y.Value)}
		}
		if f, ok := value.(float64); ok {
			n.Kind, n.Text = floatValue(f)
		} else {
			n.Kind, n.Text = Number, fmt.Sprint(value)
		}
	}
	return n, nil
}

// floatValue spells what JSON cannot as protobuf JSON does.
func floatValue(f float64) (Kind, string) {
	switch {
	case math.IsNaN(f):
		return String, "NaN"
	case math.IsInf(f, 1):
		return String, "Infinity"
	case math.IsInf(f, -1):
		return String, "-Infinity"
	}
	return Number, strconv.FormatFloat(f, 'g', -1, 64)
}
