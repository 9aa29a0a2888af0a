// Package openapi describes HTTP rules in an OpenAPI 3.1 document. It says what the
// REST protocol takes and sends, and knows nothing of how.
package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

// Options are what a document cannot learn from the rules.
type Options struct {
	// Title is by default the names of the services, and Version "1".
	Title, Version string
	// ProtoNames and EnumNumbers say how the server writes JSON.
	ProtoNames, EnumNumbers bool
	// OwnErrors says that the server's errors are not known to be google.rpc.Status.
	OwnErrors bool
	// RawRequests says that the server never reads a google.api.HttpBody from JSON.
	RawRequests bool
}

// These are the parts of the specification that are used, under its names.
type (
	document struct {
		OpenAPI    string              `json:"openapi"`
		Info       info                `json:"info"`
		Tags       []tag               `json:"tags,omitempty"`
		Paths      map[string]pathItem `json:"paths"`
		Components components          `json:"components"`
	}
	info struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	tag struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
	}
	components struct {
		Schemas map[string]*schema `json:"schemas"`
	}
	pathItem  map[string]*operation // by HTTP method, in lower case
	operation struct {
		Tags        []string            `json:"tags"`
		OperationID string              `json:"operationId"`
		Description string              `json:"description,omitempty"`
		Deprecated  bool                `json:"deprecated,omitempty"`
		Parameters  []parameter         `json:"parameters,omitempty"`
		RequestBody *requestBody        `json:"requestBody,omitempty"`
		Responses   map[string]response `json:"responses"`
	}
	parameter struct {
		Name        string  `json:"name"`
		In          string  `json:"in"`
		Description string  `json:"description,omitempty"`
		Required    bool    `json:"required,omitempty"`
		Deprecated  bool    `json:"deprecated,omitempty"`
		Style       string  `json:"style,omitempty"`
		Explode     bool    `json:"explode,omitempty"`
		Schema      *schema `json:"schema"`
	}
	requestBody struct {
		Description string  `json:"description,omitempty"`
		Content     content `json:"content"`
	}
	response struct {
		Description string  `json:"description"`
		Content     content `json:"content,omitempty"`
	}
	content   map[string]mediaType
	mediaType struct {
		Schema *schema `json:"schema,omitempty"`
	}
)

// A writer builds one document.
type writer struct {
	options Options
	doc     document
	routes  map[string]route // by their paths without the parameters' names
	ids     map[string]bool
}

// Write returns the document of a router's rules, in JSON.
func Write(router *httprule.Router, options Options) ([]byte, error) {
	w := &writer{
		options: options, routes: map[string]route{}, ids: map[string]bool{},
		doc: document{OpenAPI: "3.1.0", Paths: map[string]pathItem{}, Components: components{map[string]*schema{}}},
	}
	// A rule for every HTTP method gets those that the others leave.
	for _, wild := range []bool{false, true} {
		for _, b := range router.Bindings() {
			if wild == (b.HTTPMethod == httprule.AnyMethod) {
				w.addBinding(b)
			}
		}
	}
	names := make([]string, len(w.doc.Tags))
	for i, t := range w.doc.Tags {
		names[i] = t.Name
	}
	w.doc.Info = info{cmp.Or(options.Title, strings.Join(names, ", "), "API"), cmp.Or(options.Version, "1")}

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(&w.doc)
	return out.Bytes(), err
}

var (
	// knownMethods are all that OpenAPI 3.1 can describe.
	knownMethods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE"}
	usualMethods = knownMethods[:5]
)

func (w *writer) addBinding(b *httprule.Binding) {
	methods := []string{b.HTTPMethod}
	if b.HTTPMethod == httprule.AnyMethod {
		methods = usualMethods
	} else if !slices.Contains(knownMethods, b.HTTPMethod) {
		return
	}
	r := w.routeOf(b)
	if w.doc.Paths[r.path] == nil {
		w.doc.Paths[r.path] = pathItem{}
	}
	for _, method := range methods {
		// OpenAPI cannot tell "*" from "**", so two rules may want one place.
		if key := strings.ToLower(method); w.doc.Paths[r.path][key] == nil {
			w.doc.Paths[r.path][key] = w.operation(b, r)
		}
	}
}

func (w *writer) operation(b *httprule.Binding, r route) *operation {
	service := b.Method.Parent()
	name := string(service.FullName())
	if !slices.ContainsFunc(w.doc.Tags, func(t tag) bool { return t.Name == name }) {
		w.doc.Tags = append(w.doc.Tags, tag{name, comment(service)})
	}
	op := &operation{
		Tags: []string{name}, OperationID: unique(w.ids, fmt.Sprintf("%s_%s", service.Name(), b.Method.Name())),
		Description: comment(b.Method), Deprecated: deprecated(b.Method) || deprecated(service),
		Parameters: w.pathParameters(b, r),
		Responses:  map[string]response{"200": w.success(b), "default": w.failure(b)},
	}
	if b.TakesQuery {
		op.Parameters = w.appendQuery(op.Parameters, b, nil)
	}
	if b.HasBody {
		op.RequestBody = w.requestBody(b)
	}
	return op
}

// unique returns name, with a number if it is taken, and takes the result.
func unique(taken map[string]bool, name string) string {
	result := name
	for n := 2; taken[result]; n++ {
		result = fmt.Sprintf("%s%d", name, n)
	}
	taken[result] = true
	return result
}

// comment returns what the schema says before a declaration, or else after it.
func comment(d protoreflect.Descriptor) string {
	location := d.ParentFile().SourceLocations().ByDescriptor(d)
	text := cmp.Or(location.LeadingComments, location.TrailingComments)
	return strings.TrimSpace(strings.ReplaceAll(text, "\n ", "\n"))
}

func deprecated(d protoreflect.Descriptor) bool {
	options, ok := d.Options().(interface{ GetDeprecated() bool })
	return ok && options.GetDeprecated()
}
