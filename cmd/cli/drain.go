package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/internal/pause"
)

func (a *app) drainCommand() *cobra.Command {
	var noWait bool
	var after time.Duration
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Make a server take nothing new, and exit once its journal is empty",
		Long: `Make a server refuse new requests and exit once all that it has taken is
delivered, and wait until it has gone. Interrupting the wait does not stop the drain.`,
		Example: "headgate drain --url http://node-2:8080",
		Args:    cobra.NoArgs,
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			if pause.For(cmd.Context(), after) != nil {
				return errors.New("interrupted before the drain began")
			}
			if err := c.Drain(cmd.Context()); err != nil {
				return err
			}
			if noWait {
				return say(cmd.OutOrStdout(), "the server is draining")
			}
			return awaitExit(cmd, c)
		}),
	}
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the drain has begun")
	cmd.Flags().DurationVar(&after, "after", 0, "wait this long first, while a balancer takes the server out of use")
	return cmd
}

// awaitExit reports the backlog until the server stops listening. A server that was killed looks
// the same from here, so the last backlog seen is part of the answer.
func awaitExit(cmd *cobra.Command, c *client.Client) error {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	var backlog int64
	var told time.Time
	for {
		status, err := c.LocalStatus(cmd.Context())
		_, answered := errors.AsType[*client.Error](err)
		switch {
		case cmd.Context().Err() != nil:
			return errors.New("interrupted; the server is still draining")
		case isUnreachable(err) && backlog > 0:
			return say(cmd.OutOrStdout(), "the server has exited; its log says whether the last %s went out first", count(backlog, "record"))
		case isUnreachable(err):
			return say(cmd.OutOrStdout(), "the server has exited")
		case answered:
			return err
		case err == nil:
			backlog = 0
			for _, d := range status.Destinations {
				backlog += d.Backlog
			}
			if backlog > 0 && time.Since(told) > 5*time.Second {
				told = time.Now()
				_ = say(cmd.ErrOrStderr(), "waiting for %s; `headgate status` says where", count(backlog, "record")) // only progress
			}
		}
		<-ticker.C
	}
}
