package cli

import (
	"context"
	"encoding"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"headgate/internal/recordfile"
)

// fromEnvironment gives each flag that is not on the command line the value of its HEADGATE_*
// variable, if that is not empty.
func fromEnvironment(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		variable := "HEADGATE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !cmd.Flags().Changed(name) {
			if err := cmd.Flags().Set(name, value); err != nil {
				return usagef("%s: %v", variable, err)
			}
		}
	}
	return nil
}

// optional is a flag for one of the protocol's enumerations, which stays nil until it is given.
type optional[T any, P interface {
	*T
	encoding.TextUnmarshaler
}] struct{ value **T }

func (o optional[T, P]) Type() string { return "string" }

func (o optional[T, P]) String() string {
	if *o.value == nil {
		return ""
	}
	return fmt.Sprint(**o.value)
}

func (o optional[T, P]) Set(text string) error {
	*o.value = new(T)
	return P(*o.value).UnmarshalText([]byte(text))
}

// enumFlag adds an optional flag, whose help starts with its choices.
func enumFlag[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](cmd *cobra.Command, value **T, name, usage string, choices ...string) {
	cmd.Flags().Var(optional[T, P]{value}, name, english.WordSeries(choices, "or")+": "+usage)
	completeWith(cmd, name, choices...)
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// parseMeta reads the values of --meta.
func parseMeta(pairs []string) (meta map[string]string, err error) {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--meta takes name=value, not %q", pair)
		}
		if meta == nil {
			meta = map[string]string{}
		}
		meta[name] = value
	}
	return meta, nil
}

// completeWith offers a flag's values to the shell.
func completeWith(cmd *cobra.Command, name string, values ...string) {
	// This fails only for a flag that does not exist, which then needs no completion.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// checkedFlag checks its owner after each change, so that a wrong value is a usage error.
type checkedFlag struct {
	pflag.Value
	check func() error
}

func (f checkedFlag) Set(text string) error {
	if err := f.Value.Set(text); err != nil {
		return err
	}
	return f.check()
}

// dialectFlags adds the flags that say how a file of records is written.
func dialectFlags(cmd *cobra.Command, d *recordfile.Dialect) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&d.Format), "format", "", "jsonl, json, csv or tsv (default: by the file's name, or its first lines)")
	flags.StringVar(&d.Charset, "charset", "", "the character set of a file that is not UTF-8, such as windows-1252")
	flags.StringVar(&d.Delimiter, "delimiter", "", "a table's delimiter: one character, or tab (default: as its first rows show)")
	flags.Int64Var(&d.Header, "header", 0, "the `line` of a table's header (default: as its first rows show)")
	flags.StringSliceVar(&d.Columns, "columns", nil, "the `names` of the columns of a table that has no header")
	flags.StringVar(&d.Decimal, "decimal", "", "a table's decimal mark: point or comma (default: as its first rows show)")
	flags.StringVar(&d.Dates, "dates", "", "how a table means 01/02/2024: dmy or mdy (default: as its first rows show)")
	for _, name := range []string{"format", "charset", "delimiter", "decimal", "dates"} {
		flag := flags.Lookup(name)
		flag.Value = checkedFlag{flag.Value, func() error { return d.Check() }}
	}
	completeWith(cmd, "format", "jsonl", "json", "csv", "tsv")
	completeWith(cmd, "decimal", "point", "comma")
	completeWith(cmd, "dates", "dmy", "mdy")
}

// standardInput is the file name that means it.
const standardInput = "-"

// openInput opens a file, or standard input.
func openInput(cmd *cobra.Command, name string) (io.ReadCloser, error) {
	if name != standardInput {
		return os.Open(name)
	}
	// The pipe lets an interrupt end a read that is waiting.
	r, w := io.Pipe()
	context.AfterFunc(cmd.Context(), func() { w.CloseWithError(errInterrupted) })
	go func() {
		_, err := io.Copy(w, cmd.InOrStdin())
		w.CloseWithError(err)
	}()
	return r, nil
}

// inputName is a file's name in messages.
func inputName(name string) string {
	if name == standardInput {
		return "stdin"
	}
	return name
}

// readInput reads all of a small file, such as a schema.
func readInput(cmd *cobra.Command, name string) ([]byte, error) {
	const limit = 16 << 20
	file, err := openInput(cmd, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
	if len(text) > limit {
		return nil, fmt.Errorf("%s is over %d bytes", inputName(name), limit)
	}
	return text, err
}
