package httprule

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/test/shelfpb"
)

var anyMethod protoreflect.MethodDescriptor = shelfpb.File_shelf_proto.Services().Get(0).Methods().Get(0)

func routerOf(t testing.TB, templates ...string) *Router {
	t.Helper()
	r := new(Router)
	for _, text := range templates {
		template, err := ParseTemplate(text)
		if err == nil {
			err = r.add(&Binding{Method: anyMethod, HTTPMethod: "GET", Template: template})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func winner(r *Router, text string) string {
	path, _ := SplitPath(nil, text)
	b, _ := r.Find("GET", path)
	if b == nil {
		return ""
	}
	return b.Template.Text
}

func TestMalformedTemplatesAreRefused(t *testing.T) {
	for _, text := range []string{
		"", "a", "/a/", "//", "/a//b", "/{", "/{}", "/{a=}", "/{a={b}}", "/{a}b", "/a{b}", "/{a}/{a}", "/{1}", "/{a..b}",
		"/**/**", "/{a=**}/{b=**}", "/a:", "/:v", "/a b", "/a?b", "/%zz", "/a/..", "/a:%2F", "/{a}:v/b", "/é",
	} {
		if _, err := ParseTemplate(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestANarrowerRuleWinsInEitherOrder(t *testing.T) {
	for _, c := range []struct{ narrow, wide, path string }{
		{"/a/b", "/a/{x}", "/a/b"},
		{"/a/{x}:v", "/a/{x}", "/a/b:v"},
		{"/a/*", "/a/**", "/a/b"},
		{"/a/b/**", "/a/**", "/a/b/c"},
		{"/**/z", "/**", "/a/z"},
		{"/a/**:v", "/**", "/a/b:v"},
	} {
		for _, r := range []*Router{routerOf(t, c.narrow, c.wide), routerOf(t, c.wide, c.narrow)} {
			if got := winner(r, c.path); got != c.narrow {
				t.Errorf("%s went to %s, not to %s", c.path, got, c.narrow)
			}
		}
	}
}

func TestOtherwiseTheLaterRuleWins(t *testing.T) {
	for _, pair := range [][2]string{{"/a/*", "/*/b"}, {"/*/b", "/a/*"}, {"/a/**", "/**/b"}, {"/**/b", "/a/**"}} {
		if got := winner(routerOf(t, pair[:]...), "/a/b"); got != pair[1] {
			t.Errorf("of %v, %s won", pair, got)
		}
	}
}

// expression returns a second opinion on what a template matches, for paths without escapes.
func expression(t *Template) *regexp.Regexp {
	var text strings.Builder
	for _, segment := range t.Segments {
		text.WriteString([...]string{Literal: "/" + regexp.QuoteMeta(segment.Text), One: "/[^/]*", Many: "(?:/[^/]*)*"}[segment.Kind])
	}
	if t.Verb != "" {
		text.WriteString(regexp.QuoteMeta(":" + t.Verb))
	}
	return regexp.MustCompile("^" + text.String() + "$")
}

var usualText = regexp.MustCompile(`^[ -$&-~]*$`)

func checkMatch(t *testing.T, templateText, pathText string) {
	template, err := ParseTemplate(templateText)
	if err != nil {
		return
	}
	if !template.covers(template) {
		t.Errorf("%s does not cover itself", templateText)
	}
	matched := winner(routerOf(t, templateText), pathText) != ""
	path, _ := SplitPath(nil, pathText)
	for _, v := range template.Variables {
		if matched && len(template.Value(v, path)) > 3*len(pathText) {
			t.Errorf("%s finds too much in %s", templateText, pathText)
		}
	}
	if len(path) == 0 || !usualText.MatchString(templateText+pathText) {
		return
	}
	onlyVerb := template.Verb != "" && path[len(path)-1] == ":"+template.Verb
	if want := expression(template).MatchString(pathText) && !onlyVerb; matched != want {
		t.Errorf("%s against %s: got %t", templateText, pathText, matched)
	}
}

func TestRouterAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(parts ...string) string {
		var text string
		for range 1 + random.IntN(4) {
			text += "/" + parts[random.IntN(len(parts))]
		}
		return text + []string{"", "", ":v"}[random.IntN(3)]
	}
	for range 3000 {
		checkMatch(t, pick("a", "b", "*", "**", "{x}", "{y=a/**}"), pick("a", "b", "c", ""))
	}
}

func FuzzTemplate(f *testing.F) {
	f.Add("/v1/{name=shelves/*/books/**}:peek", "/v1/shelves/a/books/b/c:peek")
	f.Add("/{a.b}/**/x%20y/{c}:a:b", "/1/2/x%20y/%2F%3Aa:b")
	f.Add("/", "/")
	f.Fuzz(checkMatch)
}

// BenchmarkRouting finds one of the rules of an API that has ten for each resource.
func BenchmarkRouting(b *testing.B) {
	for _, rules := range []int{10, 100, 1000} {
		var templates, paths []string
		for i := range rules / 10 {
			parent := fmt.Sprintf("projects/*/things%d", i)
			templates = append(templates, "/v1/{name="+parent+"}", "/v1/{name="+parent+"/*}", "/v1/{name="+parent+"/*/files/**}")
			for _, word := range []string{"start", "stop", "move"} {
				templates = append(templates, "/v1/{name="+parent+"/*}:"+word, "/v1/{name="+parent+"/*/"+word+"s/*}")
			}
			templates = append(templates, "/v1/{name="+parent+"}:search")
			paths = append(paths, fmt.Sprintf("/v1/projects/p/things%d/t/moves/m", i))
		}
		r := routerOf(b, templates...)
		b.Run(fmt.Sprint(rules), func(b *testing.B) {
			b.ReportAllocs()
			var room [10]string
			for i := 0; b.Loop(); i++ {
				path, _ := SplitPath(room[:], paths[i%len(paths)])
				if found, _ := r.Find("GET", path); found == nil {
					b.Fatal("no rule matched")
				}
			}
		})
	}
}
