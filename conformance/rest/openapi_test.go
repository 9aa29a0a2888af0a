package godwitdiff

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

type document struct{ *openapi3.T }

// loadDocument fetches a server's document, and has kin-openapi validate it.
func loadDocument(t *testing.T, s *stack) document {
	loaded, err := openapi3.NewLoader().LoadFromData([]byte(s.play(t, request{line: "GET " + documentPath}).Body))
	must(t, err)
	must(t, loaded.Validate(t.Context()))
	return document{loaded}
}

// route returns the operation that describes a rule, by the shape of its path.
func (d document) route(t *testing.T, r rule) *routers.Route {
	expanded := variable.ReplaceAllStringFunc(r.template, func(braced string) string {
		if _, pattern, explicit := strings.Cut(strings.Trim(braced, "{}"), "="); explicit {
			return pattern
		}
		return "*"
	})
	shape := wildcard.ReplaceAllString(expanded, "*")
	named := regexp.MustCompile("_" + string(r.method.Name()) + `\d*$`)
	for path, item := range d.Paths.Map() {
		operation := item.GetOperation(r.httpMethod)
		if variable.ReplaceAllString(path, "*") == shape && operation != nil && named.MatchString(operation.OperationID) {
			return &routers.Route{Spec: d.T, Path: path, PathItem: item, Method: r.httpMethod, Operation: operation}
		}
	}
	t.Fatalf("the document lacks %s %s", r.httpMethod, r.template)
	return nil
}

// validate returns what is wrong with a response by the document. Each line of a stream is a body.
func (d document) validate(t *testing.T, r rule, made request, got outcome) error {
	built, err := made.build(t.Context(), "api.test")
	must(t, err)
	asked := &openapi3filter.RequestValidationInput{Request: built, Route: d.route(t, r)}
	for body := range strings.Lines(got.Body) {
		input := &openapi3filter.ResponseValidationInput{
			RequestValidationInput: asked, Status: got.Status, Header: got.Header,
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}
		if err := openapi3filter.ValidateResponse(t.Context(), input.SetBodyBytes([]byte(body))); err != nil {
			return err
		}
	}
	return nil
}

func (d document) check(t *testing.T, r rule, made request, got outcome) {
	t.Helper()
	if wentElsewhere := got.Visit != nil && got.Visit.Method != string(r.method.Name()); wentElsewhere {
		return
	}
	if err := d.validate(t, r, made, got); err != nil {
		t.Errorf("%.200s: %.1000v\n%.1000s", made.line, err, got.Body)
	}
}

func TestTheValidatorRefusesAWrongReply(t *testing.T) {
	d := loadDocument(t, startGodwit(t, books, nil))
	r := rule{books.descriptor(t).Methods().ByName("GetBook"), "GET", "/v1/{name=shelves/*/books/*}", ""}
	for body, valid := range map[string]bool{`{"read":true}`: true, `{"read":"yes"}`: false, `[]`: false} {
		got := outcome{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
		if err := d.validate(t, r, request{line: "GET /v1/shelves/a/books/b"}, got); (err == nil) != valid {
			t.Errorf("%s: got %v", body, err)
		}
	}
}
