package openapi

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

// Nested messages can multiply a query's fields without end, so a document lists only these.
const (
	maxQueryDepth      = 5
	maxQueryParameters = 500
)

// A route is a template as OpenAPI writes it. A parameter there cannot hold a slash,
// so "{name=shelves/*}" becomes "shelves/{shelvesId}".
type route struct {
	path  string
	names []string // by segment, or "" for a literal
}

// routeOf gives templates of one shape the same route, as OpenAPI requires.
func (w *writer) routeOf(b *httprule.Binding) route {
	t := b.Template
	r := route{names: make([]string, len(t.Segments))}
	var path, shape strings.Builder
	taken := map[string]bool{}
	for i, segment := range t.Segments {
		if segment.Kind == httprule.Literal {
			path.WriteString("/" + url.PathEscape(segment.Text))
			shape.WriteString("/" + url.PathEscape(segment.Text))
			continue
		}
		r.names[i] = unique(taken, w.segmentName(b, i))
		path.WriteString("/{" + r.names[i] + "}")
		shape.WriteString("/{}")
	}
	var verb string
	if t.Verb != "" {
		verb = ":" + url.PathEscape(t.Verb)
	}
	r.path = path.String() + verb
	if earlier, ok := w.routes[shape.String()+verb]; ok {
		return earlier
	}
	w.routes[shape.String()+verb] = r
	return r
}

// variableAt returns the index of the variable that holds a segment, or -1.
func variableAt(t *httprule.Template, segment int) int {
	return slices.IndexFunc(t.Variables, func(v httprule.Variable) bool { return v.Start <= segment && segment < v.End })
}

func (w *writer) segmentName(b *httprule.Binding, segment int) string {
	t := b.Template
	i := variableAt(t, segment)
	switch {
	case i >= 0 && t.Variables[i].End-t.Variables[i].Start == 1:
		return w.pathName(b.Variables[i])
	case segment > 0 && protoreflect.Name(t.Segments[segment-1].Text).IsValid():
		return t.Segments[segment-1].Text + "Id"
	}
	return "segment"
}

func (w *writer) pathParameters(b *httprule.Binding, r route) []parameter {
	var parameters []parameter
	for segment, name := range r.names {
		if name == "" {
			continue
		}
		p := parameter{Name: name, In: "path", Required: true, Schema: &schema{Type: "string"}}
		if i := variableAt(b.Template, segment); i >= 0 {
			v, field := b.Template.Variables[i], b.Variables[i]
			p.Description = comment(field.Last())
			if v.End-v.Start == 1 {
				p.Schema = w.field(field.Last(), w.text)
			} else {
				p.Description = joinText(fmt.Sprintf("Part of `%s`.", w.pathName(field)), p.Description)
			}
		}
		if b.Template.Segments[segment].Kind == httprule.Many {
			p.Description = joinText(p.Description, "It may have several segments, whose slashes must not be escaped.")
		}
		parameters = append(parameters, p)
	}
	return parameters
}

// appendQuery appends a parameter for each field under parent that the query can set.
func (w *writer) appendQuery(parameters []parameter, b *httprule.Binding, parent httprule.FieldPath) []parameter {
	fields := parent.Message(b.Method.Input()).Fields()
	for i := 0; i < fields.Len() && len(parameters) < maxQueryParameters; i++ {
		field := fields.Get(i)
		path := append(slices.Clip(parent), field)
		value := field
		if field.IsMap() {
			value = field.MapValue()
		}
		if !httprule.HasTextForm(value) {
			if descends(b, path) {
				parameters = w.appendQuery(parameters, b, path)
			}
			continue
		}
		if b.Binds(path) {
			continue
		}
		p := parameter{
			Name: w.pathName(path), In: "query", Description: comment(field), Deprecated: deprecated(field),
			Required: len(parent) == 0 && behaves(field, annotations.FieldBehavior_REQUIRED) && field != b.Mask,
			Schema:   w.field(field, w.text),
		}
		if field.IsMap() {
			p.Style, p.Explode = "deepObject", true
		}
		parameters = append(parameters, p)
	}
	return parameters
}

// descends reports whether the fields of the message at path are listed: it is not the
// body, and does not hold itself.
func descends(b *httprule.Binding, path httprule.FieldPath) bool {
	message := httprule.SingleMessage(path.Last())
	if message == nil || len(path) == maxQueryDepth || b.HasBody && slices.Equal(path, b.Body) {
		return false
	}
	return !slices.ContainsFunc(path, func(field protoreflect.FieldDescriptor) bool { return field.ContainingMessage() == message })
}

func (w *writer) pathName(path httprule.FieldPath) string {
	names := make([]string, len(path))
	for i, field := range path {
		names[i] = w.fieldName(field)
	}
	return strings.Join(names, ".")
}

// text is value for a path or a query.
func (w *writer) text(field protoreflect.FieldDescriptor) *schema {
	if message := field.Message(); message != nil {
		switch message.Name() {
		case "Struct", "Value", "Empty":
			return &schema{Type: "string", Description: "A value in JSON."}
		case "FieldMask":
			return &schema{Type: "string", Description: "The fields' names in the schema, with commas between them."}
		}
	}
	return w.value(field)
}
