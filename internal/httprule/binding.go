package httprule

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// AnyMethod is the HTTP method of a rule that takes them all.
const AnyMethod = "*"

// A Binding is one HTTP method and path of one RPC.
type Binding struct {
	Method     protoreflect.MethodDescriptor
	FullMethod string // "/package.Service/Method"
	HTTPMethod string
	Template   *Template
	// Variables holds the field of each of the template's variables.
	Variables []FieldPath

	HasBody bool
	// Body and ResponseBody are empty for the whole message.
	Body, ResponseBody FieldPath
	// RawBody and RawResponse say that those are a google.api.HttpBody.
	RawBody, RawResponse bool
	// Mask is the field that is inferred from the body of a PATCH, or nil.
	Mask protoreflect.FieldDescriptor
	// TakesQuery says that some field is left for the query.
	TakesQuery bool

	order  int      // among a router's bindings
	hidden sync.Map // what hides has answered, by the other *Binding
}

func (b *Binding) String() string {
	return fmt.Sprintf("%s %s of %s", b.HTTPMethod, b.Template.Text, b.Method.FullName())
}

// Binds reports whether a field is, holds or lies within one that the path or the
// body sets. The query cannot set such a field.
func (b *Binding) Binds(field FieldPath) bool {
	return b.HasBody && b.Body.overlaps(field) || slices.ContainsFunc(b.Variables, field.overlaps)
}

func bind(method protoreflect.MethodDescriptor, rule *annotations.HttpRule) (*Binding, error) {
	httpMethod, path := patternOf(rule)
	if httpMethod == "" {
		return nil, errors.New("a rule has none of get, put, post, delete, patch and custom")
	}
	if !httpguts.ValidHeaderFieldName(httpMethod) { // Both are tokens.
		return nil, fmt.Errorf("%q is not an HTTP method", httpMethod)
	}
	template, err := ParseTemplate(path)
	if err != nil {
		return nil, err
	}
	b := &Binding{
		Method: method, FullMethod: "/" + string(method.Parent().FullName()) + "/" + string(method.Name()),
		HTTPMethod: httpMethod, Template: template,
	}
	err = errors.Join(b.bindVariables(), b.bindBody(rule.GetBody()), b.bindResponse(rule.GetResponseBody()))
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", httpMethod, path, err)
	}
	b.TakesQuery = b.leavesFields()
	return b, nil
}

func patternOf(rule *annotations.HttpRule) (httpMethod, path string) {
	switch p := rule.GetPattern().(type) {
	case *annotations.HttpRule_Get:
		return http.MethodGet, p.Get
	case *annotations.HttpRule_Put:
		return http.MethodPut, p.Put
	case *annotations.HttpRule_Post:
		return http.MethodPost, p.Post
	case *annotations.HttpRule_Delete:
		return http.MethodDelete, p.Delete
	case *annotations.HttpRule_Patch:
		return http.MethodPatch, p.Patch
	}
	return rule.GetCustom().GetKind(), rule.GetCustom().GetPath()
}

func (b *Binding) bindVariables() error {
	for _, v := range b.Template.Variables {
		path, err := findField(b.Method.Input(), v.Field)
		if err != nil {
			return err
		}
		if last := path.Last(); last.IsMap() || !HasTextForm(last) {
			return fmt.Errorf("field %s cannot be written in a path", v.Field)
		}
		b.Variables = append(b.Variables, path)
	}
	return nil
}

func (b *Binding) bindBody(body string) error {
	// A stream of requests has no other place than the body.
	b.HasBody = body != "" || b.Method.IsStreamingClient()
	if body != "" && body != "*" {
		path, err := findField(b.Method.Input(), body)
		if err != nil {
			return fmt.Errorf("body: %w", err)
		}
		b.Body = path
	}
	message := b.Body.Message(b.Method.Input())
	b.RawBody = b.HasBody && isHTTPBody(message)
	patchesField := b.HTTPMethod == http.MethodPatch && len(b.Body) > 0 && message != nil && !b.RawBody
	if patchesField && !b.Method.IsStreamingClient() {
		b.Mask = onlyMask(b.Method.Input())
	}
	return nil
}

func (b *Binding) bindResponse(body string) error {
	if body != "" && body != "*" {
		path, err := findField(b.Method.Output(), body)
		if err != nil {
			return fmt.Errorf("response_body: %w", err)
		}
		b.ResponseBody = path
	}
	b.RawResponse = isHTTPBody(b.ResponseBody.Message(b.Method.Output()))
	return nil
}

func (b *Binding) leavesFields() bool {
	if b.HasBody && len(b.Body) == 0 {
		return false
	}
	fields := b.Method.Input().Fields()
	for i := range fields.Len() {
		field := FieldPath{fields.Get(i)}
		if !field.equal(b.Body) && !slices.ContainsFunc(b.Variables, field.equal) {
			return true
		}
	}
	return false
}

func isHTTPBody(message protoreflect.MessageDescriptor) bool {
	return message != nil && message.FullName() == "google.api.HttpBody"
}

// onlyMask returns a message's FieldMask, unless it has none or several.
func onlyMask(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	var mask protoreflect.FieldDescriptor
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if m := SingleMessage(field); m == nil || m.FullName() != "google.protobuf.FieldMask" {
			continue
		}
		if mask != nil {
			return nil
		}
		mask = field
	}
	return mask
}

func findField(message protoreflect.MessageDescriptor, dotted string) (FieldPath, error) {
	var path FieldPath
	for name := range strings.SplitSeq(dotted, ".") {
		if message == nil {
			return nil, fmt.Errorf("field %s is not a single message, so it has no field %q", path, name)
		}
		field := message.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			return nil, fmt.Errorf("%s has no field %q", message.FullName(), name)
		}
		path, message = append(path, field), SingleMessage(field)
	}
	return path, nil
}
