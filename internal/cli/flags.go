package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// checkValues refuses a flag that has taken the next one for its value, as with --reason $UNSET --dry-run.
func checkValues(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		if i := slices.IndexFunc(values, func(value string) bool { return isFlag(flags, value) }); i >= 0 {
			err = cmp.Or(err, fmt.Errorf("--%s has no value, as %s is a flag; a variable may be unset", flag.Name, values[i]))
		}
	})
	return err
}

func isFlag(flags *pflag.FlagSet, value string) bool {
	name, _, _ := strings.Cut(value, "=")
	if long, isLong := strings.CutPrefix(name, "--"); isLong {
		return flags.Lookup(long) != nil
	}
	short, isShort := strings.CutPrefix(name, "-")
	return isShort && short != "" && !strings.Contains(short, " ") && flags.ShorthandLookup(short[:1]) != nil
}
