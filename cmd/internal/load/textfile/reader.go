package textfile

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader is Decode for text that is too long to hold. Its caller must pass
// what it reads to IsText.
func NewReader(raw io.Reader) io.Reader {
	return &lineEnds{text: transform.NewReader(raw, unicode.BOMOverride(transform.Nop))}
}

// IsText reports whether s is UTF-8 without a NUL.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// NotText returns the error for a line that IsText refuses.
func NotText(name string, line int) error {
	return fmt.Errorf("%s:%d: not UTF-8, nor UTF-16 with a byte order mark, or the line holds a NUL; save the file as UTF-8", name, line)
}

// lineEnds turns CR LF, and a lone CR, into LF.
type lineEnds struct {
	text    io.Reader
	afterCR bool
}

func (l *lineEnds) Read(p []byte) (int, error) {
	n, err := l.text.Read(p)
	kept := p[:0]
	for _, c := range p[:n] {
		switch {
		case c == '\r':
			kept = append(kept, '\n')
		case c != '\n' || !l.afterCR:
			kept = append(kept, c)
		}
		l.afterCR = c == '\r'
	}
	return len(kept), err
}
