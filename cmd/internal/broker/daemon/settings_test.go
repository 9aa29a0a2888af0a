package daemon

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func parse(environment map[string]string, args ...string) (*settings, error) {
	s := new(settings)
	flags := s.flags()
	flags.SetOutput(io.Discard)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if err := applyEnvironment(flags, func(name string) string { return environment[name] }); err != nil {
		return nil, err
	}
	return s, s.check()
}

func TestArkesVariablesApplyUnlessAFlagIsGiven(t *testing.T) {
	s, err := parse(map[string]string{
		"ARKE_PORT": "1", "ARKE_CERT_FILE": "c", "ARKE_CERT_KEY": "k", "ARKE_TRUSTED_CA_CERTIFICATES_PEM_FILE": "ca",
		"MAX_RECONNECT_RETRIES": "2", "MAX_RECONNECT_DELAY": "3", "ARKE_MAX_ACQUIRED_COUNT": "4",
		"ARKE_RATE_LIMIT_BUCKET_SIZE": "5", "ARKE_RATE_LIMIT_REFILL_SECONDS": "6", "ARKE_RATE_LIMIT_MAX_AGE_STALE_CLIENTS": "7",
		"ARKE_RATE_LIMIT_ENFORCED": "true", "ARKE_LOG_LEVEL": "debug", "ARKE_LOG_FORMAT": "term",
		"OTEL_SDK_DISABLED": "true", "OTEL_EXPORTER_OTLP_ENDPOINT": "collector",
	}, "--port=9")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(s.bind, s.port, s.certFile, s.certKey, s.trustedCAFile, s.connectRetries, s.connectDelayMS, s.maxAcquired,
		s.rateBurst, s.rateRefill, s.rateForget, s.rateEnforced, s.logLevel, s.logFormat, s.otelDisabled, s.otelEndpoint)
	if want := "127.0.0.1 9 c k ca 2 3 4 5 6 7 true debug term true collector\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, want := range map[string]string{
		"ARKE_PORT=70000":               `ARKE_PORT="70000"`,
		"ARKE_CERT_FILE=c":              "--cert-key",
		"ARKE_CLIENT_CA_FILE=ca":        "--client-ca-file needs",
		"ARKE_RATE_LIMIT_BUCKET_SIZE=5": "all of --rate-limit",
		"ARKE_RATE_LIMIT_ENFORCED=true": "all of --rate-limit",
		"ARKE_MAX_STORE_SIZE=lots":      `ARKE_MAX_STORE_SIZE="lots" is not a valid size`,
		"ARKE_MAX_STORE_SIZE=10":        "--max-store-size",
		"ARKE_MAX_PREFETCH=0":           "--max-prefetch",
	} {
		name, value, _ := strings.Cut(name, "=")
		if _, err := parse(map[string]string{name: value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s=%s: got %v, want %q", name, value, err, want)
		}
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/broker.md")
	if err != nil {
		t.Fatal(err)
	}
	new(settings).flags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(string(manual), "`--"+flag.Name+"`") {
			t.Errorf("docs/broker.md does not describe --%s", flag.Name)
		}
	})
}

// Deployments that were written for the first release must go on working.
func TestTheFirstReleasesSettingsRemain(t *testing.T) {
	released, err := os.ReadFile("testdata/first-release-flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	today := map[string]bool{}
	NewCommand(Godwit).Flags().VisitAll(func(flag *pflag.Flag) {
		today[fmt.Sprintf("--%s %s %s %s", flag.Name, variable(flag.Name), flag.Value.Type(), cmp.Or(flag.DefValue, "."))] = true
	})
	for line := range strings.Lines(string(released)) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") && !today[line] {
			t.Errorf("gone or changed: %s", line)
		}
	}
}
