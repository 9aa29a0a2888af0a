package tree

import (
	"fmt"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// ghz reads YAML 1.1 straight into the type that it wants, so yes is true in a
// boolean field and "yes" in metadata, and 0x1F is 31 or "0x1F". Documents reach
// their fields as JSON text, in which such a word is a string whose last
// character is escaped needlessly. No JSON writer does that to a letter or a
// digit, and any other reader sees the word as it was written.

var bareWord = regexp.MustCompile(`^[\w.+-]*[[:alnum:]]$`)

// withBare sets Bare if n, which YAML 1.2 read from word, could mean something else.
func withBare(n Node, word string) Node {
	_, isBool := oldBool(word)
	respelled := n.Text != word && (n.Kind == Bool || n.Kind == Number)
	if (isBool || respelled || leadingZeros.MatchString(word)) && bareWord.MatchString(word) {
		n.Bare = word
	}
	return n
}

func markBare(word string) string {
	return fmt.Sprintf(`"%s\u%04x"`, word[:len(word)-1], word[len(word)-1])
}

// unmarkBare returns the bare word that n was written as, or else n.
func unmarkBare(n Node, written string) Node {
	if !bareWord.MatchString(n.Text) || written != markBare(n.Text) {
		return n
	}
	read, err := yamlScalar(&yaml.Node{Kind: yaml.ScalarNode, Line: n.Line, Value: n.Text})
	read = withBare(read, n.Text)
	if err != nil || read.Bare == "" {
		return n
	}
	return read
}

// AsYAML11 returns n as YAML 1.1 reads it, for which yes is true and 0644 is octal.
func (n *Node) AsYAML11() Node {
	if truth, ok := oldBool(n.Bare); ok {
		return Node{Kind: Bool, Line: n.Line, Key: n.Key, Text: strconv.FormatBool(truth)}
	}
	if number, err := strconv.ParseUint(n.Bare, 8, 64); err == nil {
		return Node{Kind: Number, Line: n.Line, Key: n.Key, Text: strconv.FormatUint(number, 10)}
	}
	return *n
}

func oldBool(word string) (truth, ok bool) {
	switch word {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}
