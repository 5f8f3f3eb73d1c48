package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/internal/tlsconf"
	"headgate/protocol"
)

// serverFlags say how to reach a running server.
type serverFlags struct{ url, token, caFile string }

func (a *app) clientCommands() []*cobra.Command {
	commands := []*cobra.Command{
		a.sendCommand(), a.readCommand(), a.watchCommand(), a.statusCommand(), a.drainCommand(),
		a.schemaCommand(), a.ingestorCommand(), a.deadLettersCommand(), a.gatewayCommand(),
	}
	for _, cmd := range commands {
		flags := cmd.PersistentFlags()
		flags.StringVar(&a.server.url, "url", "http://127.0.0.1:8080", "the server, or $HEADGATE_URL")
		flags.StringVar(&a.server.token, "token", "", "an access token, or $HEADGATE_TOKEN")
		flags.StringVar(&a.server.caFile, "ca-file", "", "the certificates that vouch for the server, or $HEADGATE_CA_FILE")
	}
	return commands
}

// remoteFunc is the body of a command that talks to a server.
type remoteFunc func(cmd *cobra.Command, c *client.Client, args []string) error

func (a *app) remote(run remoteFunc) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		var silent []string
		c, err := a.connect(cmd, client.Options{OnUnanswered: func(nodes []string) { silent = nodes }})
		if err != nil {
			return err
		}
		if err = advise(run(cmd, c, args)); len(silent) > 0 {
			err = errors.Join(err, fmt.Errorf("this leaves out the nodes that did not answer: %s", strings.Join(silent, ", ")))
		}
		return err
	}
}

func (a *app) connect(cmd *cobra.Command, options client.Options) (*client.Client, error) {
	if err := fromEnvironment(cmd, "url", "token", "ca-file"); err != nil {
		return nil, err
	}
	if !strings.Contains(a.server.url, "://") {
		a.server.url = "http://" + a.server.url
	}
	trust, err := (&tlsconf.Client{CAFile: a.server.caFile}).Load(protocol.Env{})
	if err != nil {
		return nil, err
	}
	options.Token, options.TLS = a.server.token, trust
	c, err := client.New(a.server.url, options)
	if err != nil {
		return nil, usagef("--url: %v", err)
	}
	return c, nil
}

// advise adds what to do about the failures that any call to a server can meet.
func advise(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && isUnreachable(err) {
		return fmt.Errorf("cannot reach the server: %w; start one with `headgate serve`, or set --url", failed)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; name its authority's certificate with --ca-file", err)
	}
	switch answer, ok := errors.AsType[*client.Error](err); {
	case !ok:
	case answer.Status == http.StatusUnauthorized:
		return fmt.Errorf("%w (set --token or HEADGATE_TOKEN)", err)
	case len(answer.Problems) == 0:
		return fmt.Errorf("%w; is --url that of a Headgate server?", err)
	case len(answer.Problems) > 1 && err.Error() == answer.Error():
		return errors.Join(answer.Unwrap()...)
	}
	return err
}

// isUnreachable reports whether a call failed before it had a connection.
func isUnreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

func hasStatus(err error, status int) bool {
	answer, ok := errors.AsType[*client.Error](err)
	return ok && answer.Status == status
}

// endless makes an interrupt the normal end of a command that has no other.
func endless(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func checkStream(name string) error {
	if err := protocol.CheckStream(name); err != nil {
		return usagef("the stream: %v", err)
	}
	return nil
}

// completeStream offers the server's streams as a command's first argument, and files after it.
func (a *app) completeStream(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	var names []string
	if c, err := a.connect(cmd, client.Options{}); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		streams, _ := c.Streams(ctx) // with no server there is nothing to offer
		for _, stream := range streams {
			names = append(names, stream.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
