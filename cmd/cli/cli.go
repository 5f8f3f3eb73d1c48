// Package cli is Headgate's command line. A program with ingestors, transports, gateways or steps
// of its own gets the same commands by passing its kinds to [Main].
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headgate"
	"headgate/internal/nearmiss"
	"headgate/protocol"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

var errInterrupted = errors.New("interrupted")

// app is what the commands share.
type app struct {
	kinds   *headgate.Kinds
	version string
	server  serverFlags
}

// Main runs the command in os.Args, and returns its exit status: 0 when all was done, 1 when
// something was refused or failed, 2 for wrong usage. The first SIGINT or SIGTERM asks the
// command to stop cleanly, and a second ends the process.
func Main(kinds *headgate.Kinds, version string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	root := (&app{kinds: kinds, version: version}).rootCommand()
	cmd, err := root.ExecuteContextC(ctx)
	return report(cmd, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "headgate",
		Short: "Take JSON over HTTP, check it against Avro schemas, and write it to Kafka",
		Example: `headgate serve
headgate schema infer orders.jsonl --register orders
headgate send orders orders.jsonl
headgate read orders`,
		Version:       a.version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Running a server:", a.serveCommand(), a.checkCommand(), a.repairCommand())
	group("Talking to a server:", a.clientCommands()...)
	group("On their own:",
		a.sessionizeCommand(),
		a.versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	root.SetFlagErrorFunc(flagError)
	prepare(root)
	return root
}

// prepare makes wrong arguments and unknown commands usage errors, all the way down.
func prepare(cmd *cobra.Command) {
	if cmd.Name() == "completion" {
		cmd.Example = "source <(headgate completion bash)"
	}
	if cmd.Example != "" && cmd.Example[0] != ' ' {
		cmd.Example = "  " + strings.ReplaceAll(cmd.Example, "\n", "\n  ")
	}
	if cmd.HasSubCommands() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, unknownCommand
	} else if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if check(cmd, args) != nil {
				return usagef("wrong arguments; usage: %s", cmd.UseLine())
			}
			return nil
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub)
	}
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		fmt.Fprint(cmd.ErrOrStderr(), cmd.Short, "\n\n", cmd.UsageString())
		return usagef("name a command")
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return usagef("unknown command %q; %s", args[0], nearmiss.Hint(args[0], names))
}

func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if near, ok := nearmiss.Find(unknown.GetSpecifiedName(), names); ok {
			return usagef("%v; did you mean --%s?", err, near)
		}
	}
	return usagef("%v", err)
}

// usageError is a mistake in the command line itself.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// report prints each cause of err on a line of its own, and returns the exit status.
func report(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitDone
	}
	out := cmd.ErrOrStderr()
	for _, cause := range protocol.Causes(err) {
		for line := range strings.SplitSeq(cause.Error(), "\n") {
			fmt.Fprintln(out, "headgate:", printable(line))
		}
	}
	if _, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(out, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "headgate version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(),
				fmt.Sprintf("headgate %s (%s, %s/%s)\n", a.version, runtime.Version(), runtime.GOOS, runtime.GOARCH))
			return err
		},
	}
}
