package main

import (
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func TestMistypedCommandLineSaysWhatWasMeant(t *testing.T) {
	t.Parallel()
	host := loadtest.Start(t, loadtest.Options{}).Address
	const method = "godwit.echo.v1.Echo/Unary"
	for _, tt := range []struct {
		args []string
		want string
	}{
		{[]string{"load", "--concurency", "3", host}, `unknown flag: --concurency; did you mean "--concurrency"?`},
		{[]string{"load", "--skiptls", host}, `did you mean "--skipTLS"?`},
		{[]string{"load", "--unheard-of", host}, `see "godwit load --help"`},
		{[]string{"call", "--plaintext", host, "list"}, `did you mean "--insecure"?`},
		{[]string{"call", "-plaintext", host, "list"}, `did you mean "--insecure"?`},
		{[]string{"load", "-insecure", "--call", method, host}, "-insecure needs two dashes: --insecure"},
		{[]string{"serve", "-listen=127.0.0.1:0"}, "-listen needs two dashes"},
		{[]string{"load", "--insecure", host, method}, "name the method with --call"},
		{[]string{"call", "--insecure", method, host}, "the host goes first: " + host + " " + method},
		{[]string{"call", "--insecure", "list", host}, "the host goes first"},
		{[]string{"report"}, "name a JSON result"},
		{[]string{"compare", "a.yaml", "b.yaml"}, "one suite"},
	} {
		_, stderr := newProcess(t, tt.args...).exits(1)
		loadtest.WantText(t, stderr, tt.want)
	}
}

func TestValueThatLooksLikeAFlagIsKept(t *testing.T) {
	t.Parallel()
	host := loadtest.Start(t, loadtest.Options{}).Address
	stdout, _ := newProcess(t, "load", "--insecure", "-n1", "--name", "-async", "--call", "godwit.echo.v1.Echo/Unary", host).exits(0)
	loadtest.WantText(t, stdout, "-async")
}
