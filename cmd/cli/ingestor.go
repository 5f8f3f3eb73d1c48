package cli

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/internal/configfile"
	"headgate/protocol"
)

func (a *app) ingestorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ingestor",
		Short:   "Add, list and remove ingestors",
		Example: "headgate ingestor add logs --stream 'logs.*' --format json",
	}
	cmd.AddCommand(a.ingestorAddCommand(), a.ingestorListCommand(), &cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove an ingestor; what it has taken is still delivered",
		Example: "headgate ingestor remove logs",
		Args:    cobra.ExactArgs(1),
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.DeleteIngestor(cmd.Context(), args[0]); err != nil {
				return err
			}
			return say(cmd.OutOrStdout(), "removed %s", args[0])
		}),
	})
	return cmd
}

func (a *app) ingestorAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add [NAME] [FILE]",
		Short: "Register an ingestor, or replace the one with its name",
		Long: `Register an ingestor from flags, from a YAML or JSON file in the form of one entry
of the config's ingestors, or from both: flags beat the file.`,
		Example: `headgate ingestor add logs --stream 'logs.*' --format json
headgate ingestor add audit --stream '*' --tap --destination audit
headgate ingestor add eu-orders.yaml`,
		Args: cobra.RangeArgs(1, 2),
	}
	var over protocol.IngestorSpec
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringVar(&over.Match.Stream, "stream", "", "join requests whose stream fits this `pattern`")
	meta := flags.StringArray("meta", nil, "join requests with this free metadata, as `name=pattern`; may be repeated")
	enumFlag(cmd, &over.Format, "format", "how values are stored (default: avro)", "avro", "json", "text")
	flags.StringVar(&over.Schema, "schema", "", "a `subject`, or subject@version (default: STREAM-value)")
	flags.StringSliceVar((*[]string)(&over.Key), "key", nil, "the `paths` of each record's key")
	flags.StringVar(&over.Transport, "transport", "", "where records go (default: kafka if there is one, else local)")
	flags.StringVar(&over.Destination, "destination", "", "the topic, table or address (default: the stream's name)")
	tap := flags.Bool("tap", false, "take a copy: displace no other ingestor, and fail no request")
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		if over.Match.Meta, err = parseMeta(*meta); err != nil {
			return err
		}
		if *tap {
			over.Required = new(false)
		}
		spec, err := ingestorSpec(cmd, args, over)
		if err != nil {
			return err
		}
		reply, err := c.PutIngestor(cmd.Context(), spec)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), reply)
		}
		text := "replaced " + spec.Name
		if reply.Created {
			text = "added " + spec.Name
		}
		if len(reply.TakenOver) > 0 {
			text += ", which takes over from default: " + strings.Join(reply.TakenOver, ", ")
		}
		return say(cmd.OutOrStdout(), "%s", text)
	})
	return cmd
}

// ingestorSpec lays what the command line says over the file that it names.
func ingestorSpec(cmd *cobra.Command, args []string, over protocol.IngestorSpec) (spec protocol.IngestorSpec, err error) {
	file := args[len(args)-1]
	isFile := len(args) == 2 || file == standardInput || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(file))
	if isFile {
		if spec, err = readIngestor(cmd, file); err != nil {
			return spec, err
		}
	} else if over.Match.Stream == "" && over.Match.Meta == nil {
		return spec, usagef("say what the ingestor joins with --stream or --meta (--stream '*' is everything), or name a file")
	}
	if len(args) == 2 || !isFile {
		spec.Name = args[0]
	}
	if spec.Name == "" {
		return spec, usagef("%s gives no name: add one there, or before it on the command line", inputName(file))
	}
	spec.Match.Stream, spec.Schema = cmp.Or(over.Match.Stream, spec.Match.Stream), cmp.Or(over.Schema, spec.Schema)
	spec.Transport, spec.Destination = cmp.Or(over.Transport, spec.Transport), cmp.Or(over.Destination, spec.Destination)
	spec.Format, spec.Required = cmp.Or(over.Format, spec.Format), cmp.Or(over.Required, spec.Required)
	if over.Key != nil {
		spec.Key = over.Key
	}
	if over.Match.Meta != nil {
		spec.Match.Meta = over.Match.Meta
	}
	return spec, nil
}

func readIngestor(cmd *cobra.Command, file string) (protocol.IngestorSpec, error) {
	var info protocol.IngestorInfo // so that an item of `list --json` can be put back
	text, err := readInput(cmd, file)
	if err == nil {
		_, err = configfile.Decode(inputName(file), text, &info)
	}
	return info.IngestorSpec, err
}

func (a *app) ingestorListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the running ingestors",
		Example: "headgate ingestor list",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = a.remote(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		ingestors, err := c.Ingestors(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), ingestors)
		}
		t := newTable(cmd.OutOrStdout(), "NAME", "JOINS", "REQUIRED", "FORMAT", "TRANSPORT", "DESTINATION", "STEPS", "SOURCE")
		for _, in := range ingestors {
			joins := cmp.Or(in.Match.Stream, "*")
			if in.Source == "built-in" {
				joins = "the rest"
			}
			for _, name := range slices.Sorted(maps.Keys(in.Match.Meta)) {
				joins += " " + name + "=" + in.Match.Meta[name]
			}
			t.row(in.Name, joins, in.IsRequired(), *cmp.Or(in.Format, new(protocol.Avro)), in.Transport, in.Destination, len(in.Steps), in.Source)
		}
		return t.Flush()
	})
	return cmd
}
