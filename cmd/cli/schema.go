package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"headgate/api/client"
)

func (a *app) schemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "schema",
		Short:   "Add, list, show, check and infer schemas",
		Long:    "A stream's schemas are the versions of the subject STREAM-value.",
		Example: "headgate schema add orders order.avsc",
	}
	cmd.AddCommand(a.schemaAddCommand(), a.schemaListCommand(), a.schemaGetCommand(), a.schemaCheckCommand(), a.schemaInferCommand())
	return cmd
}

// subjectFlag returns the subject that a command's first argument stands for.
func subjectFlag(cmd *cobra.Command) func(arg string) (string, error) {
	exact := cmd.Flags().Bool("subject", false, "take the first argument as a subject's full name, not a stream's")
	return func(arg string) (string, error) {
		if *exact {
			return arg, nil
		}
		return arg + valueSuffix, checkStream(arg)
	}
}

// proposalCommand completes a command that offers a schema file to a subject.
func (a *app) proposalCommand(cmd *cobra.Command, run func(c *client.Client, subject string, schema version) error) *cobra.Command {
	subjectOf := subjectFlag(cmd)
	references := cmd.Flags().StringArray("reference", nil, "a type from another subject, as `name=subject@version`; may be repeated")
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(2), a.completeStream
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
		subject, err := subjectOf(args[0])
		if err != nil {
			return err
		}
		var schema version
		for _, text := range *references {
			name, target, _ := strings.Cut(text, "=")
			from, number, _ := strings.Cut(target, "@")
			n, err := strconv.Atoi(number)
			if err != nil {
				return usagef("--reference takes name=subject@version, not %q", text)
			}
			schema.References = append(schema.References, reference{name, from, n})
		}
		text, err := readInput(cmd, args[1])
		if err != nil {
			return err
		}
		schema.Schema = string(text)
		return run(c, subject, schema)
	})
	return cmd
}

func (a *app) schemaAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "add STREAM FILE",
		Short:   "Register a stream's schema, or its next version",
		Example: "headgate schema add orders order.avsc",
	}
	asJSON := jsonFlag(cmd)
	return a.proposalCommand(cmd, func(c *client.Client, subject string, schema version) error {
		v, err := register(cmd.Context(), c, subject, schema)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), v)
		}
		return sayRegistered(cmd.OutOrStdout(), v)
	})
}

func sayRegistered(out io.Writer, v version) error {
	return say(out, "registered %s version %d, with id %d", v.Subject, v.Version, v.ID)
}

func (a *app) schemaCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check STREAM FILE",
		Short:   "Say whether a schema could be a stream's next version",
		Long:    "Name each change that breaks the subject's compatibility level. Nothing is registered.",
		Example: "headgate schema check orders order-v2.avsc",
	}
	return a.proposalCommand(cmd, func(c *client.Client, subject string, schema version) error {
		var verdict struct {
			Compatible bool     `json:"is_compatible"`
			Messages   []string `json:"messages"`
		}
		err := c.Do(cmd.Context(), http.MethodPost, "/registry/compatibility"+subjectPath(subject)+"/versions?verbose=true", schema, &verdict)
		if err != nil {
			return err
		}
		if !verdict.Compatible {
			return errors.New(strings.Join(append([]string{"the schema is not compatible with " + subject}, verdict.Messages...), "\n"))
		}
		return say(cmd.OutOrStdout(), "the schema is compatible with %s", subject)
	})
}

func (a *app) schemaListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List subjects, with their latest versions",
		Example: "headgate schema list",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		var subjects []string
		if err := c.Do(cmd.Context(), http.MethodGet, "/registry/subjects", nil, &subjects); err != nil {
			return err
		}
		latest := []version{}
		for _, subject := range subjects {
			v, err := fetchVersion(cmd.Context(), c, subject+"@latest")
			if err != nil {
				return fmt.Errorf("%s: %w", subject, err)
			}
			latest = append(latest, version{Subject: v.Subject, Version: v.Version, ID: v.ID})
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), latest)
		}
		t := newTable(cmd.OutOrStdout(), "SUBJECT", "STREAM", "VERSION", "ID")
		for _, v := range latest {
			stream, ok := strings.CutSuffix(v.Subject, valueSuffix)
			if !ok {
				stream = ""
			}
			t.row(v.Subject, stream, v.Version, v.ID)
		}
		return t.Flush()
	})
	return cmd
}

func (a *app) schemaGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get STREAM",
		Short: "Print a stream's schema",
		Example: `headgate schema get orders
headgate schema get orders --version 1`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeStream,
	}
	subjectOf := subjectFlag(cmd)
	number := cmd.Flags().String("version", "latest", "the version's `number`")
	asJSON := cmd.Flags().Bool("json", false, "print the subject, version and id too")
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
		subject, err := subjectOf(args[0])
		if err != nil {
			return err
		}
		v, err := fetchVersion(cmd.Context(), c, subject+"@"+*number)
		if hasStatus(err, http.StatusNotFound) && strings.HasSuffix(args[0], valueSuffix) {
			v, err = fetchVersion(cmd.Context(), c, args[0]+"@"+*number) // a name copied from `schema list`
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), v)
		}
		return printIndented(cmd.OutOrStdout(), []byte(v.Schema))
	})
	return cmd
}
