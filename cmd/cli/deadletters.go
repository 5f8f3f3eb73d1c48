package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/protocol"
)

func (a *app) deadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "dead-letters",
		Short:   "List, replay and drop the records that could not be written",
		Example: "headgate dead-letters list --stream orders",
	}
	cmd.AddCommand(
		a.deadLettersListCommand(),
		a.deadLettersChangeCommand("replay", "replayed", "Send dead letters again, to the ingestor that failed; those that fail again are kept", (*client.Client).ReplayDeadLetters),
		a.deadLettersChangeCommand("drop", "dropped", "Delete dead letters for good", (*client.Client).DropDeadLetters),
	)
	return cmd
}

func deadLetterFlags(cmd *cobra.Command) *client.DeadLetterFilter {
	var filter client.DeadLetterFilter
	flags := cmd.Flags()
	flags.StringVar(&filter.Stream, "stream", "", "only those of this stream")
	flags.StringVar(&filter.ID, "id", "", "only those of this request, or this one event")
	flags.StringVar(&filter.Code, "code", "", "only those with this error code, such as wrong_type")
	flags.StringVar(&filter.Ingestor, "ingestor", "", "only those of this ingestor")
	flags.StringVar(&filter.Since, "since", "", "only those since an RFC 3339 time, or a duration ago such as 2h")
	flags.BoolVar(&filter.Local, "local", false, "only those of the node at --url, and not of its peers")
	return &filter
}

func (a *app) deadLettersListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List dead letters, oldest first",
		Example: `headgate dead-letters list --stream orders --since 2h
headgate dead-letters list --json > dead.jsonl`,
		Args: cobra.NoArgs,
	}
	filter := deadLetterFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print each whole event, with its record, as a line of JSON")
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if *asJSON {
			out := newLinePrinter(cmd.OutOrStdout(), false)
			return errors.Join(c.DeadLetters(cmd.Context(), *filter, out.print), out.Flush())
		}
		const pageRows = 1000 // a table holds its rows until it is flushed
		t, rows := newTable(cmd.OutOrStdout(), "TIME", "ID", "STREAM", "FROM", "CODE", "ERROR"), 0
		err := c.DeadLetters(cmd.Context(), *filter, func(dump []byte) error {
			events, m, err := protocol.Slurp(dump)
			for _, e := range events {
				var first protocol.Failure
				if failures := e.Failures(); len(failures) > 0 {
					first = failures[0]
				}
				t.row(e.Created().Local().Format(time.DateTime), e.ID, m.Stream, first.Source, first.Code, first.Error())
			}
			if rows++; rows%pageRows == 0 && err == nil {
				return t.Flush()
			}
			return err
		})
		switch {
		case rows > 0:
			return errors.Join(err, t.Flush())
		case err != nil:
			return err
		}
		return say(cmd.OutOrStdout(), "no dead letters")
	})
	return cmd
}

type deadLetterChange func(*client.Client, context.Context, client.DeadLetterFilter, bool) (protocol.DeadLetterResult, error)

func (a *app) deadLettersChangeCommand(verb, done, short string, change deadLetterChange) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb,
		Short:   short,
		Example: fmt.Sprintf("headgate dead-letters %[1]s --stream orders --dry-run\nheadgate dead-letters %[1]s --all", verb),
		Args:    cobra.NoArgs,
	}
	filter, asJSON := deadLetterFlags(cmd), jsonFlag(cmd)
	cmd.Flags().BoolVar(&filter.All, "all", false, "go ahead with no filter")
	dryRun := cmd.Flags().Bool("dry-run", false, "only count them")
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if *filter == (client.DeadLetterFilter{Local: filter.Local}) && !*dryRun {
			return usagef("pick dead letters with --stream, --id, --code, --ingestor or --since, or %s them all with --all", verb)
		}
		filter.All = filter.All || *dryRun
		result, err := change(c, cmd.Context(), *filter, *dryRun)
		switch out := cmd.OutOrStdout(); {
		case err != nil:
			return err
		case *asJSON:
			err = printJSON(out, result)
		case *dryRun:
			err = say(out, "would %s %s", verb, count(result.Matched, "dead letter"))
		default:
			err = say(out, "%s %s", done, count(result.Replayed+result.Dropped, "dead letter"))
		}
		if result.Failed > 0 {
			err = errors.Join(err, fmt.Errorf("kept %s that failed again", count(result.Failed, "dead letter")))
			for i := range result.Errors {
				err = errors.Join(err, &result.Errors[i])
			}
		}
		return err
	})
	return cmd
}
