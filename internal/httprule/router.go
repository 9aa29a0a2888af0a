package httprule

import (
	"fmt"
	"slices"
)

// A Router finds the binding of a request. It is a tree of segments, so the cost
// follows the path and not the number of rules (BenchmarkRouting). Once loaded, it
// is safe for concurrent use.
type Router struct {
	bindings []*Binding
	// Templates with a verb have a tree for each verb.
	plain node
	verbs map[string]*node
	// longestVerb bounds the search for the colon of a verb.
	longestVerb int
}

type node struct {
	literals  map[string]*node
	one, many *node
	// height is the most segments that a template has after this node.
	height int
	ends   []*Binding
}

// Bindings returns every binding, in the order of the methods and their rules.
func (r *Router) Bindings() []*Binding { return r.bindings }

func (r *Router) add(b *Binding) error {
	n := &r.plain
	if verb := b.Template.Verb; verb != "" {
		n = childOf(&r.verbs, verb)
		r.longestVerb = max(r.longestVerb, len(verb))
	}
	for i, segment := range b.Template.Segments {
		n.height = max(n.height, len(b.Template.Segments)-i)
		n = n.child(segment)
	}
	for _, other := range n.ends {
		if other.HTTPMethod == b.HTTPMethod {
			return fmt.Errorf("rule %v conflicts with rule %v: they match the same requests", b, other)
		}
	}
	b.order = len(r.bindings)
	n.ends = append(n.ends, b)
	r.bindings = append(r.bindings, b)
	return nil
}

func (n *node) child(segment Segment) *node {
	if segment.Kind == Literal {
		return childOf(&n.literals, segment.Text)
	}
	child := &n.one
	if segment.Kind == Many {
		child = &n.many
	}
	if *child == nil {
		*child = new(node)
	}
	return *child
}

func childOf(children *map[string]*node, key string) *node {
	if *children == nil {
		*children = map[string]*node{}
	}
	if (*children)[key] == nil {
		(*children)[key] = new(node)
	}
	return (*children)[key]
}

// A search gathers the bindings that match a path.
type search struct {
	httpMethod string
	best       *Binding
	matched    bool     // by any method
	listing    bool     // allowed is wanted
	allowed    []string // the methods that match
}

// Find returns the binding for an HTTP method and a path. If there is none, it
// reports whether another method has one.
func (r *Router) Find(httpMethod string, path Path) (best *Binding, matched bool) {
	s := search{httpMethod: httpMethod}
	r.search(&s, path)
	return s.best, s.matched
}

// Allowed returns the HTTP methods that a path takes, in order.
func (r *Router) Allowed(path Path) []string {
	s := search{listing: true}
	r.search(&s, path)
	slices.Sort(s.allowed)
	return slices.Compact(s.allowed)
}

func (r *Router) search(s *search, path Path) {
	if len(path) == 0 {
		return
	}
	front, last := path[:len(path)-1], path[len(path)-1]
	r.plain.walk(s, front, last)
	// A verb may hold colons itself, and something must come before it.
	for at := max(1, len(last)-r.longestVerb-1); at < len(last); at++ {
		if last[at] != ':' {
			continue
		}
		if tree := r.verbs[last[at+1:]]; tree != nil {
			tree.walk(s, front, last[:at])
		}
	}
}

// walk follows the segments in front, and then last.
func (n *node) walk(s *search, front Path, last string) {
	if many := n.many; many != nil {
		for skip := max(0, len(front)+1-many.height); skip <= len(front); skip++ {
			many.walk(s, front[skip:], last)
		}
		s.offer(many.ends)
	}
	segment := last
	if len(front) > 0 {
		segment = front[0]
	}
	for _, child := range [...]*node{n.literals[segment], n.one} {
		switch {
		case child == nil:
		case len(front) > 0:
			child.walk(s, front[1:], last)
		default:
			s.offer(child.ends)
			if child.many != nil {
				s.offer(child.many.ends)
			}
		}
	}
}

func (s *search) offer(bindings []*Binding) {
	for _, b := range bindings {
		s.matched = true
		if s.listing {
			s.allowed = append(s.allowed, b.HTTPMethod)
			continue
		}
		takesMethod := b.HTTPMethod == s.httpMethod || b.HTTPMethod == AnyMethod
		if takesMethod && (s.best == nil || b.precedes(s.best)) {
			s.best = b
		}
	}
}

// precedes decides between two bindings that match one request. The later one wins,
// as in grpc-gateway, unless that would leave the other with no request at all.
func (b *Binding) precedes(other *Binding) bool {
	if b.order > other.order {
		return !b.hides(other)
	}
	return other.hides(b)
}

// hides reports whether b takes every request that other does.
func (b *Binding) hides(other *Binding) bool {
	if known, ok := b.hidden.Load(other); ok {
		hides, _ := known.(bool)
		return hides
	}
	hides := (b.HTTPMethod == AnyMethod || b.HTTPMethod == other.HTTPMethod) && b.Template.covers(other.Template)
	b.hidden.Store(other, hides)
	return hides
}
