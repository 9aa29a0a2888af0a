package templates

import "strings"

// RenderOnce runs the actions in plain text that belongs to no call, so that
// using one of a call's variables is an error. A failure is a *tree.Error.
func RenderOnce(text string, functions bool) (string, error) {
	parsed, err := NewSet(functions).root.Parse(text)
	if err != nil {
		return "", place(err, 1)
	}
	var out strings.Builder
	if err := parsed.Execute(&out, outsideAnyCall{}); err != nil {
		return "", place(err, 1)
	}
	return out.String(), nil
}

// outsideAnyCall is named for the error that text/template gives about it.
type outsideAnyCall struct{}
