package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// describeFlag gives a flag's line in testdata/first-release-flags.txt.
func describeFlag(command string, flag *pflag.Flag) string {
	shorthand, kind, initial := ".", "value", cmp.Or(flag.DefValue, ".")
	if flag.Shorthand != "" {
		shorthand = "-" + flag.Shorthand
	}
	if flag.NoOptDefVal != "" {
		kind = "switch"
	}
	if flag.Name == "cpus" {
		initial = "CORES" // It depends on the machine.
	}
	return fmt.Sprintf("%s --%s %s %s %s", command, flag.Name, shorthand, kind, initial)
}

// Scripts that were written for the first release must go on working.
func TestTheFirstReleasesFlagsRemain(t *testing.T) {
	released, err := os.ReadFile("testdata/first-release-flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	today := map[string]bool{}
	for _, command := range newRootCommand().Commands() {
		today[command.Name()] = true
		command.Flags().VisitAll(func(flag *pflag.Flag) { today[describeFlag(command.Name(), flag)] = true })
	}
	for line := range strings.Lines(string(released)) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "#") && !today[line] {
			t.Errorf("gone or changed: %s", line)
		}
	}
}
