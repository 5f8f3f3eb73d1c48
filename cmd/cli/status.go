package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/protocol"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each destination's backlog and each gateway's place",
		Long: `Show whether the server takes requests, each destination's backlog, and each
gateway's version and lag. The exit status is 1 if it takes none, or if one of
its peers does not answer.`,
		Example: `headgate status
headgate status --json`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		status, err := c.Status(cmd.Context())
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(cmd.OutOrStdout(), status)
		default:
			err = printStatus(cmd.OutOrStdout(), status)
		}
		if err == nil && status.Cause != nil {
			return fmt.Errorf("the server takes no requests: %w", status.Cause)
		}
		return err
	})
	return cmd
}

func printStatus(out io.Writer, status *client.Status) error {
	nodes := status.Nodes
	if nodes == nil {
		nodes = []protocol.NodeStatus{{Node: status.Node, Version: status.Version, Started: status.Started, Ready: status.Ready}}
	}
	var err error
	for _, node := range nodes {
		err = errors.Join(err, say(out, "%s", describeNode(node)))
	}
	return errors.Join(err, printDestinations(out, status.Destinations), printGateways(out, status.Gateways))
}

func describeNode(node protocol.NodeStatus) string {
	text := node.Node + " did not answer"
	if !node.Started.IsZero() {
		state := "ready"
		if !node.Ready {
			state = "not ready"
		}
		text = fmt.Sprintf("%s is %s (version %s, up %s)", node.Node, state, node.Version, time.Since(node.Started).Round(time.Second))
	}
	if node.Cause != nil {
		text += ": " + node.Cause.Message
	}
	return text
}

func printDestinations(out io.Writer, destinations []protocol.DestinationStatus) error {
	if len(destinations) == 0 {
		return say(out, "nothing has been sent since it started")
	}
	fmt.Fprintln(out)
	t := newTable(out, "NODE", "TRANSPORT", "DESTINATION", "STATE", "BACKLOG", "SIZE", "AGE", "DELIVERED", "DEAD LETTERS")
	var notes []string
	for _, d := range destinations {
		t.row(d.Node, d.Transport, d.Destination, d.State, humanize.Comma(d.Backlog), protocol.Size(d.BacklogBytes),
			time.Duration(d.BacklogSeconds)*time.Second, humanize.Comma(d.Delivered), humanize.Comma(d.DeadLettered))
		for _, note := range append([]string{d.LastError}, d.Warnings...) {
			if note != "" {
				notes = append(notes, d.Transport+"/"+d.Destination+": "+note)
			}
		}
	}
	return errors.Join(t.Flush(), printNotes(out, notes))
}

func printGateways(out io.Writer, gateways []protocol.GatewayStatus) error {
	if len(gateways) == 0 {
		return nil
	}
	fmt.Fprintln(out)
	t := newTable(out, "NODE", "GATEWAY", "KIND", "STREAM", "STATE", "VERSION", "LAG", "EVENTS", "DEAD LETTERS")
	var notes []string
	for _, g := range gateways {
		lag := ""
		if g.Lag >= 0 {
			lag = humanize.Comma(g.Lag)
		}
		t.row(g.Node, g.Name, g.Kind, g.Stream, g.State, g.Version, lag, humanize.Comma(g.Events), humanize.Comma(g.DeadLetters))
		if g.LastError != "" {
			notes = append(notes, g.Name+": "+g.LastError)
		}
	}
	return errors.Join(t.Flush(), printNotes(out, notes))
}

func printNotes(out io.Writer, notes []string) error {
	for _, note := range notes {
		if err := say(out, "  ! %s", note); err != nil {
			return err
		}
	}
	return nil
}
