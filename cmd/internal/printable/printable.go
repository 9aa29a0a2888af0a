// Package printable takes the control characters out of text that comes from
// outside, such as a server's error, before it goes into a report.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape spells out control characters, so that text from a server can
// neither start a new line nor drive the terminal.
func Escape(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// OneLine replaces each control character with a space, which keeps the text's
// width for a table or a chart.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
