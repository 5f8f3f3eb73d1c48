package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

func (a *app) readCommand() *cobra.Command {
	var options client.ReadOptions
	var values bool
	cmd := &cobra.Command{
		Use:   "read STREAM",
		Short: "Print a stream's stored records",
		Long:  "Print a stream's records as JSON lines, with their partition, offset, time, key and headers.",
		Example: `headgate read orders --limit 10
headgate read orders --follow --values`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeStream,
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := checkStream(args[0]); err != nil {
				return err
			}
			if options.From < 0 || options.Limit < 0 {
				return usagef("--from and --limit must not be negative")
			}
			out := newLinePrinter(cmd.OutOrStdout(), options.Follow)
			err := c.Read(cmd.Context(), args[0], options, func(line []byte) error {
				if values {
					if cause, ok := jsonscan.Lookup(line, "error"); ok {
						return fmt.Errorf("a value could not be decoded: %s; read without --values to see it", cause)
					}
					line, _ = jsonscan.Lookup(line, "value")
				}
				return out.print(line)
			})
			if options.Follow {
				err = endless(cmd.Context(), err)
			}
			return errors.Join(err, out.Flush())
		}),
	}
	flags := cmd.Flags()
	flags.Int64Var(&options.From, "from", 0, "the first `offset`, in each partition")
	flags.Int64Var(&options.Limit, "limit", 0, "the most records to print (default: all)")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "wait for more")
	flags.BoolVar(&options.Raw, "raw", false, "print each value as base64 of the stored bytes")
	flags.StringVar(&options.Transport, "transport", "", "where to read (default: where the stream is written)")
	flags.BoolVar(&values, "values", false, "print only the values")
	flags.Bool("json", false, "print JSON, as it does anyway")
	return cmd
}

// linePrinter prints JSON lines from the server.
type linePrinter struct {
	*bufio.Writer
	live, terminal bool
}

func newLinePrinter(out io.Writer, live bool) linePrinter {
	return linePrinter{bufio.NewWriterSize(out, 64<<10), live, isTerminal(out)}
}

func (p linePrinter) print(line []byte) error {
	if p.terminal {
		line = []byte(printable(string(line)))
	}
	_, _ = p.Write(line) // the writer keeps its error for the next call
	err := p.WriteByte('\n')
	if p.live {
		return p.Flush()
	}
	return err
}

func (a *app) watchCommand() *cobra.Command {
	var filter client.RequestFilter
	var limit int
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print requests as they are answered and delivered",
		Long: `Print a line for each request when it is answered, and another if it is delivered
later. A watcher that falls behind is told how many it missed.`,
		Example: `headgate watch
headgate watch --stream 'orders*' --outcome invalid,refused --json`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.Flags().StringVar(&filter.Stream, "stream", "", "only streams that fit this `pattern`")
	cmd.Flags().StringVar(&filter.Outcome, "outcome", "", "only these `outcomes`, separated by commas")
	cmd.Flags().IntVar(&limit, "limit", 0, "stop after so many lines")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := a.connect(cmd, client.Options{OnUnanswered: func(nodes []string) {
			news := "every node answers again"
			if len(nodes) > 0 {
				news = "not watching the nodes that do not answer: " + strings.Join(nodes, ", ")
			}
			_ = say(cmd.ErrOrStderr(), "%s", news) // the watch goes on without it
		}})
		if err != nil {
			return err
		}
		out, printed, enough := cmd.OutOrStdout(), 0, errors.New("enough")
		if !*asJSON && isTerminal(out) {
			_ = say(out, watchLine, "TIME", "REQUEST", "STREAM", "ACK", "OUTCOME", "RECORDS", "MS", "DETAIL") // a failure shows on the next line
		}
		err = c.Watch(cmd.Context(), filter, func(report *protocol.Report, missed int) (err error) {
			switch {
			case report == nil:
				return say(cmd.ErrOrStderr(), "missed %s: this watcher fell behind", count(missed, "request"))
			case *asJSON:
				err = printJSON(out, report)
			default:
				err = say(out, watchLine, report.At.Local().Format(time.TimeOnly+".000"), report.ID, report.Stream, report.Ack,
					report.Outcome, report.Records, fmt.Sprintf("%.1f", report.Millis), detail(report))
			}
			if printed++; err == nil && printed == limit {
				return enough
			}
			return err
		})
		switch {
		case errors.Is(err, enough):
			return nil
		case err == nil:
			return say(cmd.ErrOrStderr(), "the server has stopped")
		}
		return advise(endless(cmd.Context(), err))
	}
	return cmd
}

const watchLine = "%-12v  %-36v  %-16v  %-10v  %-12v  %7v  %7v  %v"

// detail says why a request failed, or else how far each ingestor has come.
func detail(report *protocol.Report) string {
	if len(report.Errors) > 0 {
		return (&client.Error{Problems: report.Errors}).Error()
	}
	parts := make([]string, len(report.Ingestors))
	for i, ingestor := range report.Ingestors {
		parts[i] = strings.TrimSpace(ingestor.Name + " " + string(ingestor.Delivery))
	}
	return strings.Join(parts, ", ")
}
