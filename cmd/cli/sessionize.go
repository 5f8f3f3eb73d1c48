package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"headgate/actors/steps/sessionize"
	"headgate/protocol"
)

func (a *app) sessionizeCommand() *cobra.Command {
	var f sessionize.File
	var timeout, memory string
	cmd := &cobra.Command{
		Use:   "sessionize FILE --key FIELD --time FIELD",
		Short: "Add a session id to each record of a file, or count sessions",
		Long: `Divide each key's records into sessions: a gap longer than the timeout starts a new one.

FILE is JSON lines, a JSON array, CSV or TSV, in any order and of any size; - is standard input.
The records go to standard output in the same format, by key and then time, each with its
session's id. The ids are those that the sessionize step gives.`,
		Example: `headgate sessionize views.tsv --key member_id --time visit_date --timeout 30m
headgate sessionize views.tsv --key member_id --time visit_date --count-by url`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.Key == "" || f.Time == "" {
				return usagef("name the fields with --key and --time")
			}
			if f.Timeout, err = sessionize.ParseDuration(timeout); err != nil {
				return usagef("--timeout: %v", err)
			}
			var size protocol.Size
			if err := size.UnmarshalJSON([]byte(memory)); err != nil {
				return usagef("--memory: %v", err)
			}
			f.Memory = max(int(size), 1<<20)
			return sessionizeFile(cmd, &f, args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Key, "key", "", "the `field` whose values have sessions, such as member_id")
	flags.StringVar(&f.Time, "time", "", "the `field` that holds the time: ISO 8601, or milliseconds since 1970")
	flags.StringVar(&timeout, "timeout", "30m", "the longest gap within a session, such as 1h30m or 0.450s")
	flags.StringVar(&f.Into, "into", sessionize.DefaultInto, "the `field` that gets the session's id")
	flags.StringVar(&f.CountBy, "count-by", "", "write the number of sessions for each value of this `field` instead")
	flags.StringVar(&memory, "memory", "128MiB", "the memory for sorting; the rest goes to a temporary file")
	flags.StringVar(&f.TempDir, "temp-dir", "", "where the temporary file goes (default: the system's)")
	dialectFlags(cmd, &f.Dialect)
	return cmd
}

func sessionizeFile(cmd *cobra.Command, f *sessionize.File, path string) error {
	in, err := openInput(cmd, path)
	if err != nil {
		return err
	}
	defer in.Close()
	name, refused := inputName(path), 0
	f.Warn = func(message string) { fmt.Fprintln(cmd.ErrOrStderr(), printable(name+": "+message)) }
	f.Refused = func(line int64, err error) {
		if refused++; refused <= protocol.MaxProblems {
			fmt.Fprintln(cmd.ErrOrStderr(), printable(fmt.Sprintf("%s:%d: %v", name, line, err)))
		}
	}
	if err := f.Run(cmd.Context(), in, name, cmd.OutOrStdout()); err != nil || refused == 0 {
		return err
	}
	return fmt.Errorf("%s: records left out of the result: %d", name, refused)
}
