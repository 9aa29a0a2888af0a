package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// maxArgumentFiles stops a file of arguments that names itself.
const maxArgumentFiles = 100

// freeTextFlags take any text, so their value is never a file of arguments:
// --name @bench must not depend on whether something called bench exists.
var freeTextFlags = []string{"name", "output", "debug"}

// expandArguments replaces each @FILE with the lines of that file, as ghz does,
// for the commands that take its flags.
func expandArguments(root *cobra.Command, args []string) ([]string, error) {
	if len(args) == 0 || args[0] != "load" && args[0] != "call" {
		return args, nil
	}
	cmd, _, err := root.Find(args[:1])
	if err != nil {
		return nil, err
	}
	args = slices.Clone(args)
	for i, files := 1, 0; i < len(args) && args[i] != "--"; {
		path, marked := strings.CutPrefix(args[i], "@")
		if !marked || path == "" {
			i++
			continue
		}
		flag := awaitingValue(cmd.Flags(), args[i-1])
		if flag != nil && slices.Contains(freeTextFlags, flag.Name) {
			i++
			continue
		}
		text, err := textfile.Read(path)
		switch {
		case flag != nil && flag.Name == "data" && err == nil:
			// ghz needs the JSON on one line, and users of curl and grpcurl do not expect to.
			if start := strings.TrimSpace(text); strings.HasSuffix(start, "}") || strings.HasSuffix(start, "]") {
				args[i] = text
				i++
				continue
			}
		case flag != nil && flag.Name != "data" && errors.Is(err, fs.ErrNotExist):
			i++ // a value that only begins with @, such as -D @home.json
			continue
		case err != nil:
			return nil, fmt.Errorf("reading arguments from %s: %w", args[i], err)
		}
		files++
		if files > maxArgumentFiles {
			return nil, fmt.Errorf("%s: more than %d files of arguments", args[i], maxArgumentFiles)
		}
		lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.HasPrefix(line, "#") || strings.TrimSpace(line) == ""
		})
		args = slices.Replace(args, i, i+1, lines...)
	}
	return args, nil
}

// awaitingValue returns the flag that arg names, if the next argument is its value.
func awaitingValue(flags *pflag.FlagSet, arg string) *pflag.Flag {
	var flag *pflag.Flag
	if name, long := strings.CutPrefix(arg, "--"); long {
		flag = flags.Lookup(name)
	} else if len(arg) == 2 && arg[0] == '-' {
		flag = flags.ShorthandLookup(arg[1:])
	}
	if flag == nil || flag.NoOptDefVal != "" {
		return nil
	}
	return flag
}
