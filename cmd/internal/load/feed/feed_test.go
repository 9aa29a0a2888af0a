package feed

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func write(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// read returns the needed columns of every row, or the error.
func read(tb testing.TB, name, content string, needed ...string) string {
	tb.Helper()
	cycle, err := OpenRows(write(tb, name, content), needed)
	if err != nil {
		return err.Error()
	}
	var cells []any
	rows, _ := cycle.Held()
	for _, row := range rows {
		for _, column := range needed {
			cells = append(cells, row[column])
		}
	}
	return fmt.Sprintf("%q", cells)
}

func TestFeedsAsSpreadsheetsSaveThem(t *testing.T) {
	const clean = "user,first_name\nann,\"Zoë, \"\"Z\"\";\nA\"\nbob,B\n"
	with := func(delimiter string) string {
		return strings.NewReplacer("user,", "user"+delimiter, "ann,", "ann"+delimiter, "bob,", "bob"+delimiter).Replace(clean)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with("\t"))
	for name, content := range map[string]string{
		"clean": clean, "semicolons": with(";"), "bars": with("|"), "spaces": with(", "), "UTF-16": utf16,
		"BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"no last line end": strings.TrimSpace(clean),
		"sep":              "sep=:\n" + with(":"),
		"titles":           "Users of \"the shop\", 2030;\nuser\n;\n\n" + with(";"),
		"blank rows":       "\n" + strings.Replace(clean, "bob", ",\n \nbob", 1) + ",\n\n",
		"headings":         strings.Replace(clean, "user,first_name", `"USER"," First Name "`, 1),
		"joined exports":   strings.Replace(clean, "bob", "\ufeffuser,first_name\nbob", 1),
		"empty columns":    ",user,first_name,\n,ann,\"Zoë, \"\"Z\"\";\nA\",\n,bob,B\n",
	} {
		if got := read(t, "f.csv", content, "user", "first_name"); got != `["ann" "Zoë, \"Z\";\nA" "bob" "B"]` {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := read(t, "f.json", "\ufeff\n[{\n\"user\": \"ann\"\n}, {\"user\": \"bob\"}]\n", "user"); got != `["ann" "bob"]` {
		t.Errorf("a JSON list: %s", got)
	}
	if got := read(t, "f.csv", "user\nSmith, J; K\nuser\n", "user"); got != `["Smith, J; K" "user"]` {
		t.Errorf("one column: %s", got)
	}
}

func TestFilesThatCannotBeReadSayWhy(t *testing.T) {
	for _, tt := range []struct{ name, content, want string }{
		{"f.csv", "", "the file is empty"},
		{"f.csv", "Title\nusr;age\nann;3\n", `f.csv:2: no column is named "user" in the header "usr, age"; did you mean "usr"?`},
		{"f.csv", "user,a;user\n1,2;3\n", "could be separated by ',' or by ';'"},
		{"f.csv", "user,user\n1,2\n", `f.csv:1: two columns are named "user"`},
		{"f.csv", "Title\nuser,age\nann,3,5\n", "f.csv:3: the header on line 2 has 2 cells, but this row has 3"},
		{"f.csv", "user,age\nann,3\nTotal: 1\n", "f.csv:3: the header on line 1 has 2 cells, but this row has 1"},
		{"f.csv", "user,age\n\"ann,3\nbob,4\n", "f.csv:2: extraneous or missing \""},
		{"f.csv", "user\nann\nJos\xe9\n", "f.csv:3: not UTF-8"},
		{"f.csv", "u\x00s\x00e\x00r\x00\n\x00", "byte order mark"},
		{"f.csv", "user,age\nann,3\nTotal,3\n", "f.csv:3: the last row looks like the sheet's totals"},
		{"f.jsonl", `{"User":1}`, `no row has the key "user"; did you mean "User"?`},
		{"f.json", "[{\n\"user\":1},\n[\n]]", "f.json:3: expected an object"},
		{"f.json", "[{\"user\":1},\n{user}]", "invalid JSON in the next element"},
		{"f.json", `[{"user":1}`, "the list is not closed"},
		{"f.json", `[{"user":1}] []`, "text follows the list"},
		{"f.xlsx", "PK", "save the sheet as CSV"},
		{"f.jsonl", "{\"user\":1}\n\n[1]\n", "f.jsonl:3: expected an object"},
		{"f.jsonl", "{\n\"user\":1}\n", "one whole object on each line"},
	} {
		if got := read(t, tt.name, tt.content, "user"); !strings.Contains(got, tt.want) {
			t.Errorf("%q gave %s", tt.content, got)
		}
	}
}

func TestLongFileIsReadAsNeeded(t *testing.T) {
	const rows, rounds, readers = 1000, 3, 4
	text := "Title\nn,padding\n"
	for n := range rows {
		text += strconv.Itoa(n) + "," + strings.Repeat("x", 400) + "\n"
	}
	file, err := Open(write(t, "f.csv", text), func(cells []string) ([]string, error) { return nameColumns(cells, []string{"n"}) })
	if err != nil {
		t.Fatal(err)
	}
	cycle, err := NewCycle(file, 10_000, func(r Record) (int, error) { return strconv.Atoi(r.Cells[0]) })
	if err != nil {
		t.Fatal(err)
	}
	if held, all := cycle.Held(); all || len(held) != 1 {
		t.Fatalf("%d rows are held", len(held))
	}
	for n := range int64(rows) {
		if got, err := cycle.At(n); got != int(n) || err != nil {
			t.Fatalf("row %d is %d, %v", n, got, err)
		}
	}
	got := make([]int, rounds*rows)
	var group sync.WaitGroup
	for first := range readers {
		group.Go(func() {
			for n := first; n < len(got); n += readers {
				var err error
				if got[n], err = cycle.At(int64(n)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	slices.Sort(got)
	for i, row := range got {
		if row != i/rounds {
			t.Fatalf("row %d was not dealt %d times", i/rounds, rounds)
		}
	}
}

// FuzzOpenRows holds that a table which is accepted has its column in every row.
func FuzzOpenRows(f *testing.F) {
	f.Add("sep=;\nTitle\nUser;age\n\"a\"\"\";1\n")
	f.Add(`{"user":[1,{"a":null}]}`)
	f.Fuzz(func(t *testing.T, content string) {
		_, _ = OpenRows(write(t, "f.jsonl", content), nil)
		cycle, err := OpenRows(write(t, "f.csv", content), []string{"user"})
		if err != nil {
			return
		}
		rows, _ := cycle.Held()
		if slices.ContainsFunc(rows, func(row Row) bool { return row["user"] == nil }) {
			t.Fatalf("%q gave %v", content, rows)
		}
	})
}

// pandas and R write the numbers of the rows in a first column without a heading.
func TestAColumnOfRowNumbersDoesNotHideTheHeader(t *testing.T) {
	if got := read(t, "f.csv", ",user,role\n0,ann,admin\n1,bob,user\n2,cy,guest\n", "user"); got != `["ann" "bob" "cy"]` {
		t.Errorf("the users are %s", got)
	}
}
