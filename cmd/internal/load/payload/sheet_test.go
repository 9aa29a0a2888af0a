package payload

import (
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func TestNumbersAsSpreadsheetsWriteThem(t *testing.T) {
	f := newFixture(t, "Unary")
	rows := func(content string) (string, *Source) {
		c := config.Default()
		c.DataFile = loadtest.File(t, "rows.csv", content)
		return f.wire(t, c)
	}
	want, _ := rows("double,int32\n1234.25,2000000\n")
	for _, cells := range []string{"1234,25;2.000.000", "1.234,25;2,000,000.00", "1,234.25;2 000 000", "1\u202f234,25;2'000'000"} {
		if got, _ := rows("double;int32\n" + cells); got != want {
			t.Errorf("%s gave %s, want %s", cells, got, want)
		}
	}
	got, source := rows("double,Remarks,int32\n1234.25,seen twice,2000000\n")
	if got != want {
		t.Errorf("beside remarks: %s, want %s", got, want)
	}
	loadtest.WantText(t, strings.Join(source.Warnings, "\n"), `column "Remarks" is not sent`)
}

func TestAnAmbiguousNumberInAFeedIsRefused(t *testing.T) {
	f := newFixture(t, "Unary")
	for data, cell := range map[string]string{`{"int32":"{{.Row.n}}"}`: "2.000", `{"int64":{{.Row.n}}}`: "2.000", `{"double":"{{.Row.n}}"}`: "2,000"} {
		source, err := f.source(data)
		if err != nil {
			t.Fatal(err)
		}
		loadtest.WantError(t, source.NewBuilder().CheckRow(map[string]any{"n": cell}), "could be 2000 or have three decimals")
	}
}
