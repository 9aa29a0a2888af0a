package tree

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Parser reads JSON. It runs once per call for templated data, so it reuses
// its memory: a tree is valid until the next Parse. The zero value is ready.
type Parser struct {
	text  string
	at    int
	line  int
	open  []Node // children of the containers that are not closed yet
	arena []Node // children of closed containers
	root  Node
}

// ParseJSON reads one JSON value. A failure is an *Error.
func ParseJSON(text string) (*Node, error) { return new(Parser).Parse(text, 1) }

// Parse reads one JSON value from text that begins on the given line.
func (p *Parser) Parse(text string, line int) (*Node, error) {
	p.text, p.at, p.line = text, 0, line
	p.open, p.arena = p.open[:0], p.arena[:0]
	var err error
	p.root, err = p.value(0)
	if err != nil {
		return nil, err
	}
	p.peek()
	if p.at < len(text) {
		err := p.unexpected("the end of the text (several values belong in one [list])")
		if fault, ok := errors.AsType[*Error](err); ok {
			fault.Before = &p.root
		}
		return nil, err
	}
	return &p.root, nil
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *Parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		switch c := p.text[p.at]; c {
		case '\n':
			p.line++
		case ' ', '\t', '\r':
		default:
			return c
		}
	}
	return 0
}

func (p *Parser) fail(message string) error {
	lineStart := strings.LastIndexByte(p.text[:p.at], '\n') + 1
	return &Error{Line: p.line, Column: utf8.RuneCountInString(p.text[lineStart:p.at]) + 1, Message: message}
}

func (p *Parser) unexpected(want string) error {
	rest := p.text[p.at:]
	switch {
	case rest == "":
		return p.fail("invalid JSON: the text ends where it needs " + want)
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"), rest[0] == '#':
		return p.fail("invalid JSON: comments are not allowed")
	}
	r, _ := utf8.DecodeRuneInString(rest)
	return p.fail(fmt.Sprintf("invalid JSON: found %q, expected %s", r, want))
}

func (p *Parser) value(depth int) (Node, error) {
	c := p.peek()
	n := Node{Line: p.line}
	rest := p.text[p.at:]
	var err error
	switch {
	case c == '{':
		n.Kind = Object
		n.Kids, err = p.children('}', depth)
	case c == '[':
		n.Kind = Array
		n.Kids, err = p.children(']', depth)
	case c == '"':
		n.Kind = String
		n.Text, err = p.quoted()
		// The escape that marks a bare word makes its JSON longer by five bytes.
		if written := rest[:len(rest)-len(p.text[p.at:])]; err == nil && len(written) == len(n.Text)+len(`""u0000`) {
			n = unmarkBare(n, written)
		}
	case strings.HasPrefix(rest, "true"):
		n.Kind, n.Text = Bool, p.take(len("true"))
	case strings.HasPrefix(rest, "false"):
		n.Kind, n.Text = Bool, p.take(len("false"))
	case strings.HasPrefix(rest, "null"):
		p.take(len("null"))
	default:
		length := numberLength(rest)
		if length == 0 {
			return n, p.unexpected("a value")
		}
		n.Kind, n.Text = Number, p.take(length)
	}
	return n, err
}

func (p *Parser) take(n int) string {
	p.at += n
	return p.text[p.at-n : p.at]
}

func (p *Parser) children(end byte, depth int) ([]Node, error) {
	if depth >= MaxDepth {
		return nil, p.fail(fmt.Sprintf("nested more than %d deep", MaxDepth))
	}
	p.at++
	first := len(p.open)
	for p.peek() != end {
		if len(p.open) > first {
			if p.peek() != ',' {
				return nil, p.unexpected(fmt.Sprintf("',' or %q", end))
			}
			p.at++
			if p.peek() == end {
				return nil, p.fail(fmt.Sprintf("invalid JSON: remove the comma before %q", end))
			}
		}
		kid, err := p.child(end == '}', depth+1)
		if err != nil {
			return nil, err
		}
		p.open = append(p.open, kid)
	}
	p.at++
	start := len(p.arena)
	p.arena = append(p.arena, p.open[first:]...)
	p.open = p.open[:first]
	return p.arena[start:len(p.arena):len(p.arena)], nil
}

func (p *Parser) child(keyed bool, depth int) (Node, error) {
	if !keyed {
		return p.value(depth)
	}
	if p.peek() != '"' {
		return Node{}, p.unexpected("a key in double quotes")
	}
	line := p.line
	key, err := p.quoted()
	if err != nil {
		return Node{}, err
	}
	if p.peek() != ':' {
		return Node{}, p.unexpected("':'")
	}
	p.at++
	n, err := p.value(depth)
	n.Key, n.Line = key, line
	return n, err
}

func (p *Parser) quoted() (string, error) {
	escaped := false
	for i := p.at + 1; i < len(p.text); i++ {
		switch c := p.text[i]; {
		case c == '\\':
			escaped = true
			i++
		case c < ' ':
			p.at = i
			return "", p.fail(fmt.Sprintf("invalid JSON: unescaped %q inside a string", c))
		case c == '"' && !escaped:
			literal := p.take(i + 1 - p.at)
			return literal[1 : len(literal)-1], nil
		case c == '"':
			var s string
			if err := json.Unmarshal([]byte(p.text[p.at:i+1]), &s); err != nil {
				return "", p.fail("invalid JSON: " + err.Error())
			}
			p.at = i + 1
			return s, nil
		}
	}
	return "", p.fail("invalid JSON: this string is never closed")
}

// IsNumber reports whether s is a number as JSON spells it.
func IsNumber(s string) bool { return s != "" && numberLength(s) == len(s) }

// numberLength measures the number (RFC 8259, section 6) that s starts with.
func numberLength(s string) int {
	i := 0
	accept := func(set string) bool {
		ok := i < len(s) && strings.IndexByte(set, s[i]) >= 0
		if ok {
			i++
		}
		return ok
	}
	digits := func() bool {
		start := i
		for i < len(s) && '0' <= s[i] && s[i] <= '9' {
			i++
		}
		return i > start
	}
	accept("-")
	if !accept("0") && !digits() {
		return 0
	}
	if accept(".") && !digits() {
		return 0
	}
	if accept("eE") {
		accept("+-")
		if !digits() {
			return 0
		}
	}
	return i
}
