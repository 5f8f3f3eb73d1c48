package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/cmd/internal/upload"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// startingGrace is the longest pause between tries at a server that has never answered.
const startingGrace = 600 * time.Millisecond

// sendFlags are the flags of `send`.
type sendFlags struct {
	job        upload.Job
	meta       []string
	schemaFile string
	retryFor   time.Duration
	asJSON     *bool
}

func (a *app) sendCommand() *cobra.Command {
	var f sendFlags
	cmd := &cobra.Command{
		Use:   "send STREAM [FILE...]",
		Short: "Send the records of files, or of standard input",
		Long: `Send JSON lines, JSON arrays, CSV or TSV, plain, gzip or zstd, in order and in
batches. A table's cells are read by the types of the stream's schema.

A faulty record stops the send, unless --rejects names a file to put it in.
After any stop, --resume goes on from the same place with no duplicates.`,
		Example: `headgate send orders orders.jsonl
headgate send orders export.csv.gz --key-path id --rejects bad.jsonl
echo '{"id": 7}' | headgate send orders --ack persisted`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeStream,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.send(cmd, &f, args) },
	}
	flags, job, send := cmd.Flags(), &f.job, &f.job.Send
	flags.SortFlags = false
	enumFlag(cmd, &send.Ack, "ack", "how safe records must be to count as sent", "replicated", "persisted", "noack")
	flags.StringVar(&send.Key, "key", "", "one key for every record")
	flags.StringSliceVar(&send.KeyPaths, "key-path", nil, "the `paths` of each record's key, such as id")
	flags.StringVar(&send.TimestampPath, "timestamp-path", "", "the `path` of each record's time")
	flags.StringVar(&send.Schema, "schema", "", "a `subject`, or subject@version (default: STREAM-value)")
	enumFlag(cmd, &send.Validation, "validation", "whether unknown fields are faults, or dropped", "strict", "relaxed")
	enumFlag(cmd, &send.Encoding, "encoding", "the records' dialect", "json", "avro-json", "loose-json")
	enumFlag(cmd, &send.Envelope, "envelope", "what wraps each record", "none", "data-event", "event")
	enumFlag(cmd, &send.OnInvalid, "on-invalid", "with skip, the server keeps invalid records as dead letters", "reject", "skip")
	flags.StringArrayVar(&f.meta, "meta", nil, "free metadata as `name=value`; may be repeated")
	flags.BoolVar(&send.DryRun, "dry-run", false, "report every fault, and write nothing")
	flags.StringVar(&job.Rejects, "rejects", "", "write faulty records to this `file`, and send the rest")
	flags.BoolVar(&job.Resume, "resume", false, "go on from where the same send stopped")
	flags.BoolVar(&job.Restart, "restart", false, "send everything, though the same send stopped part of the way")
	flags.BoolVar(&job.Force, "force", false, "resume though the server has forgotten whether it took the last batch")
	flags.StringVar(&job.Checkpoint, "checkpoint", "", "the `file` that --resume goes by (default: in the user's cache directory)")
	flags.IntVar(&job.BatchRecords, "batch", upload.DefaultBatchRecords, "the most `records` in one request")
	flags.DurationVar(&send.Timeout, "timeout", 0, "how long the server may take over one request")
	flags.DurationVar(&f.retryFor, "retry-for", time.Minute, "how long to retry a batch during an outage")
	dialectFlags(cmd, &job.Dialect)
	flags.StringVar(&f.schemaFile, "schema-file", "", "read a table's cells by this .avsc `file`, for a token that may not read schemas")
	f.asJSON = jsonFlag(cmd)
	return cmd
}

// check completes the job from the arguments, and refuses flags that do not go together.
func (f *sendFlags) check(cmd *cobra.Command, args []string) (err error) {
	job := &f.job
	job.Stream, job.Files, job.Stdin = args[0], args[1:], cmd.InOrStdin()
	if job.Send.Meta, err = parseMeta(f.meta); err != nil {
		return err
	}
	if len(job.Files) == 0 {
		if info, err := os.Stat(job.Stream); err == nil && !info.IsDir() && isTerminal(job.Stdin) {
			return usagef("name the stream before the file: headgate send STREAM %s", job.Stream)
		}
		job.Files = []string{standardInput}
	}
	switch {
	case job.Send.Key != "" && len(job.Send.KeyPaths) > 0:
		return usagef("give --key or --key-path, not both")
	case job.Resume && (job.Restart || job.Send.DryRun):
		return usagef("--resume goes with neither --restart nor --dry-run")
	case job.Rejects != "" && job.Send.OnInvalid != nil && *job.Send.OnInvalid == protocol.Skip:
		return usagef("faulty records go to --rejects or, with --on-invalid skip, to the dead letters: choose one")
	case job.BatchRecords < 1:
		return usagef("--batch must be at least 1")
	}
	return checkStream(job.Stream)
}

func (a *app) send(cmd *cobra.Command, f *sendFlags, args []string) error {
	if err := f.check(cmd, args); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	progress := newProgress(cmd.ErrOrStderr(), f.job.Rejects != "")
	patient := f.job.Resume || cmd.Flags().Changed("retry-for")
	c, err := a.connect(cmd, client.Options{RetryFor: max(f.retryFor, 1), OnRetry: func(err error, wait time.Duration) {
		// A server that has never answered may be starting; after that, --url is more likely wrong.
		if !isUnreachable(err) || patient || progress.begun {
			progress.Note(fmt.Sprintf("%v; trying again in %s", err, wait.Round(10*time.Millisecond)))
		} else if wait > startingGrace {
			cancel(err)
		}
	}})
	if err != nil {
		return err
	}
	f.job.Server = a.server.url
	f.job.Schema = sync.OnceValues(func() (*avro.Schema, error) { return f.tableSchema(cmd, c) })
	started := time.Now()
	result, err := upload.Run(ctx, c, f.job, progress)
	progress.end()
	if cmd.Context().Err() != nil && err != nil {
		err = errInterrupted
	}
	return f.conclude(cmd, result, time.Since(started), advise(err))
}

func (f *sendFlags) tableSchema(cmd *cobra.Command, c *client.Client) (*avro.Schema, error) {
	if f.schemaFile != "" {
		text, err := readInput(cmd, f.schemaFile)
		if err != nil {
			return nil, err
		}
		return avro.Parse(string(text))
	}
	schema, err := streamSchema(cmd.Context(), c, f.job.Stream, f.job.Send.Schema)
	if hasStatus(err, http.StatusForbidden) {
		return nil, fmt.Errorf("a table is read by its stream's schema, but %w; pass it with --schema-file", err)
	}
	return schema, err
}

// conclude says what was sent, and what to do about the rest.
func (f *sendFlags) conclude(cmd *cobra.Command, result upload.Result, took time.Duration, err error) error {
	out, job := cmd.OutOrStdout(), &f.job
	errs := []error{err}
	if len(result.DroppedFields) > 0 {
		errs = append(errs, say(cmd.ErrOrStderr(), "dropped the unknown fields %s", strings.Join(result.DroppedFields, ", ")))
	}
	switch {
	case *f.asJSON:
		errs = append(errs, printJSON(out, result))
	case err != nil && result.Sent == 0:
	case job.Send.DryRun:
		errs = append(errs, say(out, "%s would be sent to %s", count(result.Sent, "record"), job.Stream))
	case job.Resume:
		errs = append(errs, say(out, "sent %s to %s, counting those before the resume", count(result.Sent, "record"), job.Stream))
	default:
		errs = append(errs, say(out, "sent %s to %s in %s", count(result.Sent, "record"), job.Stream, took.Round(time.Millisecond)))
	}
	switch {
	case result.Rejected > 0 && job.Rejects != "":
		errs = append(errs, fmt.Errorf("%s went to %s", count(result.Rejected, "faulty record"), job.Rejects))
	case result.Rejected > 0:
		errs = append(errs, fmt.Errorf("found %s", count(result.Rejected, "faulty record")))
	}
	if result.DeadLetters > 0 {
		errs = append(errs, fmt.Errorf("made %s; see `headgate dead-letters list --stream %s`", count(result.DeadLetters, "dead letter"), job.Stream))
	}
	switch faulty := errors.Is(err, upload.ErrFaults); {
	case faulty && result.Resumable:
		errs = append(errs, errors.New("mend them and add --resume, or add --resume --rejects FILE to send the rest"))
	case faulty:
		errs = append(errs, errors.New("mend them, or add --rejects FILE to send the rest"))
	case err != nil && result.Resumable:
		errs = append(errs, errors.New("run the same command with --resume to go on"))
	}
	return errors.Join(errs...)
}
