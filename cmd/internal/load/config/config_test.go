package config

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func resolve(flags string) (Config, []string, error) {
	set := pflag.NewFlagSet("load", pflag.ContinueOnError)
	given := AddFlags(set)
	if err := set.Parse(strings.Fields(flags)); err != nil {
		return Config{}, nil, err
	}
	return given.Resolve(set.Arg(0))
}

func mustResolve(t *testing.T, flags string) Config {
	t.Helper()
	c, warnings, err := resolve(flags)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s: %v, warnings %q", flags, err, warnings)
	}
	c.Data = Document{Text: strings.ReplaceAll(c.Data.Text, "\n", "")}
	return c
}

func TestFilesMeanWhatFlagsMean(t *testing.T) {
	want := mustResolve(t, `--call a.B/C -c10 -ez5s -t0 --skipTLS -i a,b --tags={"k":"1"} --max-recv-message-size 4mb `+
		`-d [{"a":{"id":9007199254740993}}] --concurrency-start 1 --concurrency-step 0 h:1`)
	if want.Concurrency != 10 || want.Duration != 5*time.Second || want.MaxRecvMessageSize != 4e6 || want.MaxSendMessageSize != maxCount || !want.EnableCompression {
		t.Fatalf("flags gave %+v", want)
	}
	for extension, content := range map[string]string{
		".json": `{"Call":"a.B/C","CONCURRENCY":10,"enable-compression":true,"duration":"5s","timeout":0,"skiptls":true,"name":null,
			"import-paths":["a","b"],"tags":{"k":"1"},"max-recv-message-size":"4mb","data":[{"a":{"id":9007199254740993}}],"host":"h:1"}`,
		".yml": "# a run\ncall: a.B/C\nconcurrency: 10\nenable-compression: yes\n\nduration: 5s\ntimeout: 0\nskipTLS: true\nimport-paths: [a, b]\n" +
			"tags:\n  k: 1\nmax-recv-message-size: 4mb\ndata:\n- a:\n    id: 9007199254740993\nhost: h:1\n",
		".toml": "# a run\ncall = 'a.B/C'\nconcurrency = 10\nenable-compression = true\nduration = '5s'\ntimeout = 0\nskipTLS = true\nhost = 'h:1'\n" +
			"import-paths = ['a', 'b']\nmax-recv-message-size = '4mb'\n[tags]\nk = '1'\n[[data]]\na.id = 9007199254740993\n",
	} {
		for name, content := range map[string]string{
			"load" + extension: content, "load": content, "windows" + extension: "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n"),
		} {
			if got := mustResolve(t, "--config "+loadtest.File(t, name, content)); !reflect.DeepEqual(got, want) {
				t.Errorf("%s as %s:\n got %+v\nwant %+v", extension, name, got, want)
			}
		}
	}
	saved, err := json.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	if got := mustResolve(t, "--config "+loadtest.File(t, "saved.json", string(saved))); !reflect.DeepEqual(got, want) {
		t.Errorf("saved and read back:\n got %+v\nwant %+v", got, want)
	}
}

func TestFlagsBeatTheFile(t *testing.T) {
	file := loadtest.File(t, "load.yaml", "host: a:1\ninsecure: true\nconcurrency: 7\ntotal: 9\ntags: {a: b}\nthreshold: [count>1]")
	c := mustResolve(t, `-c 50 --no-insecure -e --config `+file+` --tags {"c":"d"} --threshold rps>1 --threshold rps>2 b:2`)
	if c.Host != "b:2" || c.Insecure || c.Concurrency != 50 || c.Total != 9 || !c.EnableCompression ||
		!reflect.DeepEqual(c.Tags, map[string]string{"c": "d"}) || !slices.Equal(c.Thresholds, []string{"rps>1", "rps>2"}) {
		t.Errorf("%+v", c)
	}
}

func TestLimits(t *testing.T) {
	for flags, want := range map[string][2]int{"": {200, 0}, "-n 5": {5, 0}, "-n 5 -z 2s": {0, 2}, "-x 3s -z 2s": {0, 3}, "-n 5 -x 3s": {5, 3}} {
		c := mustResolve(t, flags)
		if calls, length := c.Limits(); [2]int{calls, int(length.Seconds())} != want {
			t.Errorf("%q: %d calls or %v, want %v", flags, calls, length, want)
		}
	}
}

func TestFileErrorsNameThePlace(t *testing.T) {
	for _, tt := range []struct{ name, content, want string }{
		{"a.yaml", "call: x\n\ntimeout: 20", `a.yaml:3: timeout: "20" is not a duration`},
		{"a.yaml", "call: x\n\tbad", "a.yaml:2: invalid YAML"},
		{"a.json", "{\n\"total\": -1}", `a.json:2: total: "-1" is not a whole number`},
		{"a.json", "{\n// note\n}", "a.json:2:1: invalid JSON: comments are not allowed"},
		{"a.yaml", "total: inf", `a.yaml:1: total: "inf" is not a whole number`},
		{"a.yaml", "connect-timeout: -1s", `a.yaml:1: connect-timeout: "-1s" is not a duration`},
		{"a.yaml", "lb-strategy: nonesuch", `a.yaml:1: lb-strategy: "nonesuch" is not one of pick_first, round_robin`},
		{"a.json", "[]", "expected keys and values"},
		{"a.toml", "\nformat = 'xml'", `a.toml:2: format: "xml" is not one of`},
		{"a", "call = 'x'\ntotal = ", "a:2:"},
		{"a", "{\"call\": [}", "invalid JSON"},
	} {
		_, _, err := Read(loadtest.File(t, tt.name, tt.content))
		loadtest.WantError(t, err, tt.want)
	}
	_, warnings, err := Read(loadtest.File(t, "load.yaml", "call: x\nconcurency: 5"))
	if err != nil {
		t.Fatal(err)
	}
	loadtest.WantText(t, strings.Join(warnings, "\n"), `load.yaml:2: unknown key "concurency"; did you mean "concurrency"?`)
}

func TestContradictionsAreRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"xds:///a":                     "xds",
		"https://a?b":                  "at most a port and a path",
		"-c 2 --connections 3":         "cannot exceed concurrency",
		"-n 5 --skipFirst 6":           "cannot exceed total",
		"-c 0":                         "concurrency must be",
		"--cert a":                     "together",
		"-b --stream-dynamic-messages": "not binary",
		"--http 1.1":                   "does not run on HTTP/1.1",
		"--http 3 --insecure":          "always uses TLS",
		"--load-schedule line --load-start 5 --load-end 5 --load-step 1": "needs them to differ",
		"--load-schedule line --load-start 5":                            "load-step other than 0",
		"--concurrency-schedule step --concurrency-end 5":                "concurrency-step-duration",
		"--load-schedule line --load-end 5 --load-step -1":               "would make no calls",
	} {
		c := mustResolve(t, "--call a.B/C "+flags+" h:1")
		loadtest.WantError(t, c.Validate(), want)
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/load.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range new(Config).settings() {
		if s.name != hostKey {
			loadtest.WantText(t, string(manual), "--"+s.name+"`")
		}
	}
}

// FuzzConfig holds that any file is either refused or can be saved again.
func FuzzConfig(f *testing.F) {
	f.Add("load-schedule: step\nload-end: 5\nload-step: 1\nload-step-duration: 1s\ndata: {a: [1]}\nhost: h\ncall: c")
	f.Add(`{"total":1e3,"metadata":"{{.UUID}}","start-at":"2030-01-02T15:04:05Z"}`)
	f.Fuzz(func(t *testing.T, content string) {
		c := Default()
		root, err := parse("", content)
		if err != nil {
			return
		}
		if _, err := c.Apply("f", root); err != nil || c.Validate() != nil {
			return
		}
		if _, err := json.Marshal(c); err != nil {
			t.Fatal(err)
		}
	})
}

func TestFilesThatGhzTakes(t *testing.T) {
	file := loadtest.File(t, "load.json", `{"total":0,"connections":0,"import-paths":["a",null],"tags":{"a":"1"},"tags":{"b":null}} more`)
	c, warnings, err := Read(file)
	if err != nil {
		t.Fatal(err)
	}
	if calls, length := c.Limits(); calls != 0 || length != 0 || c.Connections != 1 || len(c.ImportPaths) != 1 || len(c.Tags) != 2 {
		t.Errorf("read %+v", c)
	}
	loadtest.WantText(t, strings.Join(warnings, "\n"), "only the first document", "the two are merged", "until it is interrupted")
}

func TestValuesThatGhzTakes(t *testing.T) {
	type spelling struct{ key, given, meant, warning string }
	spellings := []spelling{
		{"total", "0x10", "16", ""},
		{"total", "9999999999", "2147483647", "9999999999 is above the limit"},
		{"lb-strategy", "ROUND_ROBIN", "round_robin", ""},
	}
	for _, key := range strings.Fields(`timeout duration max-duration keepalive stream-interval stream-call-duration
		load-step-duration load-max-duration concurrency-step-duration concurrency-max-duration`) {
		spellings = append(spellings, spelling{key, "-1s", "0", "-1s is negative, and is taken as 0"})
	}
	asFlag := func(key, value string) string { return "--" + key + "=" + value }
	inFile := func(key, value string) string { return "--config=" + loadtest.File(t, "load.yaml", key+": "+value) }
	for _, s := range spellings {
		for _, argument := range []func(key, value string) string{asFlag, inFile} {
			got, warnings := resolveWithWarnings(t, argument(s.key, s.given))
			want, _ := resolveWithWarnings(t, argument(s.key, s.meant))
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %s gives %+v, want %+v", s.key, s.given, got, want)
			}
			if (warnings == "") != (s.warning == "") || !strings.Contains(warnings, s.warning) {
				t.Errorf("%s of %s warns %q, want %q", s.key, s.given, warnings, s.warning)
			}
		}
	}
}

func TestBlankTotalWarnsWhereTheDefaultApplies(t *testing.T) {
	c, warnings := resolveWithWarnings(t, "--config="+loadtest.File(t, "load.yaml", "call: x\ntotal:"))
	if calls, _ := c.Limits(); calls != DefaultTotal {
		t.Errorf("%d calls, want the default", calls)
	}
	loadtest.WantText(t, warnings, "load.yaml:2: total has no value, so its default of 200 applies")
	if _, warnings := resolveWithWarnings(t, "--config="+loadtest.File(t, "load.yaml", "total:\nduration: 5s")); warnings != "" {
		t.Errorf("beside a duration: %s", warnings)
	}
}

func resolveWithWarnings(t *testing.T, argument string) (Config, string) {
	t.Helper()
	c, warnings, err := resolve(argument)
	if err != nil {
		t.Fatal(err)
	}
	return c, strings.Join(warnings, "\n")
}
