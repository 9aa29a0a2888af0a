package httprule

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// MaxSegments is the most that a path can have and still match a rule.
const MaxSegments = 1024

// A Path is a request's path, split at its slashes and then unescaped.
type Path []string

var (
	errBadEscape    = errors.New("the path has a % that two hexadecimal digits do not follow")
	errDotSegment   = errors.New(`the path has a segment of "." or ".."`)
	errDoubledSlash = errors.New("the path has a doubled slash")
)

// SplitPath splits a path that has no query, into room if it fits. A path with a
// bad escape or a segment of dots is returned with an error, since it may mean another
// one to a proxy or a file system. The result is empty if no rule could match.
func SplitPath(room Path, text string) (Path, error) {
	rest, more := strings.CutPrefix(text, "/")
	escaped := strings.IndexByte(rest, '%') >= 0
	path := room[:0]
	var fault error
	for more {
		if len(path) == MaxSegments {
			return nil, nil
		}
		var segment string
		segment, rest, more = strings.Cut(rest, "/")
		if escaped {
			plain, err := url.PathUnescape(segment)
			if err != nil {
				plain, fault = segment, errBadEscape
			}
			segment = plain
		}
		if beforeVerb, _, _ := strings.Cut(segment, ":"); isDots(beforeVerb) {
			fault = errDotSegment
		}
		path = append(path, segment)
	}
	return path, fault
}

// CheckSlashes refuses a doubled slash in a path for which Find returned b. It allows one
// within a "**", as in a name that holds a URL, if a proxy that merged the slashes would
// still reach b.
func (r *Router) CheckSlashes(httpMethod string, path Path, b *Binding) error {
	last := len(path) - 1
	if !slices.Contains(path[:last], "") {
		return nil
	}
	t := b.Template
	var merged Path
	for i, segment := range path {
		withinMany := t.many >= 0 && i >= t.many && i < t.position(t.many+1, path)
		if segment != "" || i == last {
			merged = append(merged, segment)
		} else if !withinMany {
			return errDoubledSlash
		}
	}
	if plain, _ := r.Find(httpMethod, merged); plain != b {
		return errDoubledSlash
	}
	return nil
}

func (p Path) join() string {
	size := len(p)
	for _, segment := range p {
		size += len(segment)
	}
	var text strings.Builder
	text.Grow(size)
	for i, segment := range p {
		if i > 0 {
			text.WriteByte('/')
		}
		text.WriteString(strings.ReplaceAll(segment, "/", "%2F"))
	}
	return text.String()
}

// Value returns the text that a path, which the template matches, has for a variable.
// A variable of several segments keeps "%2F" as it is, so that a client cannot forge
// further segments with it.
func (t *Template) Value(v Variable, path Path) string {
	start, end := t.position(v.Start, path), t.position(v.End, path)
	var value string
	if t.Single(v) {
		value = path[start]
	} else {
		value = path[start:end].join()
	}
	if t.Verb != "" && end == len(path) && start < end {
		value = value[:len(value)-len(":")-len(t.Verb)]
	}
	return value
}

// position returns where in a path one of the template's segments starts.
func (t *Template) position(segment int, path Path) int {
	if t.many < 0 || segment <= t.many {
		return segment
	}
	return segment + len(path) - len(t.Segments)
}
