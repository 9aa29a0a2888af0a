package payload

import (
	"regexp"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// eitherWay matches a number whose one mark may group thousands or begin decimals.
var eitherWay = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)

// sheetForms are the ways in which spreadsheets write numbers. The groups are
// the whole part and the decimals.
var sheetForms = []*regexp.Regexp{
	regexp.MustCompile(`^([-+]?\d+),(\d+)$`),
	regexp.MustCompile(`^([-+]?[1-9]\d{0,2}(?:,\d{3})+)(?:\.(\d+))?$`),
	regexp.MustCompile(`^([-+]?[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?$`),
	regexp.MustCompile(`^([-+]?[1-9]\d{0,2}(?:[ '’\x{a0}\x{202f}]\d{3})+)(?:[.,](\d+))?$`),
}

var withoutGrouping = strings.NewReplacer(",", "", ".", "", " ", "", "'", "", "’", "", "\u00a0", "", "\u202f", "")

// sheetNumber returns a cell for a field of the given kind with its number as
// JSON spells it. Any other cell is returned as it is.
func sheetNumber(kind protoreflect.Kind, n *tree.Node) (*tree.Node, *fieldError) {
	isFloat := kind == protoreflect.FloatKind || kind == protoreflect.DoubleKind
	isPlain := tree.IsNumber(n.Text) && (isFloat || !strings.Contains(n.Text, "."))
	if isPlain || kind == protoreflect.BoolKind || kind == protoreflect.EnumKind {
		return n, nil
	}
	if eitherWay.MatchString(n.Text) {
		return nil, fault(n, "%s could be %s or have three decimals; save the column without grouping its thousands",
			excerpt(n), withoutGrouping.Replace(n.Text))
	}
	for _, form := range sheetForms {
		if parts := form.FindStringSubmatch(n.Text); parts != nil {
			text := strings.TrimSuffix(withoutGrouping.Replace(parts[1])+"."+parts[2], ".")
			return &tree.Node{Kind: tree.String, Line: n.Line, Text: text}, nil
		}
	}
	return n, nil
}
