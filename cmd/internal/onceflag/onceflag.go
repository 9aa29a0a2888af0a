// Package onceflag refuses a flag that is given two values, where pflag would
// keep the last in silence.
package onceflag

import (
	"fmt"

	"github.com/spf13/pflag"
)

// Guard covers every flag that set has so far, but for lists, which keep all
// their values, and switches, which a later one may turn off again. A flag of
// the type "value" is left to look after itself.
func Guard(set *pflag.FlagSet) {
	set.VisitAll(func(flag *pflag.Flag) {
		_, isList := flag.Value.(pflag.SliceValue)
		if kind := flag.Value.Type(); isList || kind == "bool" || kind == "value" {
			return
		}
		// Help leaves out a default of zero only for the types that pflag knows.
		if flag.DefValue == "0s" {
			flag.DefValue = "0"
		}
		flag.Value = &single{Value: flag.Value}
	})
}

type single struct {
	pflag.Value
	given *string
}

func (v *single) Set(text string) error {
	if v.given != nil && *v.given != text {
		return Repeated(*v.given)
	}
	v.given = &text
	return v.Value.Set(text)
}

// Repeated is the error for a second value.
func Repeated(earlier string) error {
	return fmt.Errorf("the flag cannot be repeated, and is already %q", earlier)
}
