package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"headgate/api/client"
	"headgate/internal/recordfile"
	"headgate/schemas/avro"
)

// inference gathers samples from files.
type inference struct {
	avro.Inferrer
	dialect       recordfile.Dialect
	limit, sample int
}

func (a *app) schemaInferCommand() *cobra.Command {
	var in inference
	var name, stream string
	cmd := &cobra.Command{
		Use:   "infer [FILE...]",
		Short: "Propose a schema that sample records fit",
		Long: `Print a schema that every record of the files, or of standard input, fits. It takes
the formats that send does, and needs a server only with --register.`,
		Example: `headgate schema infer orders.jsonl > order.avsc
headgate schema infer orders.csv --register orders`,
		RunE: a.remote(func(cmd *cobra.Command, c *client.Client, files []string) error {
			if cmd.Flags().Changed("register") {
				if err := checkStream(stream); err != nil {
					return err
				}
			}
			if len(files) == 0 {
				files = []string{standardInput}
			}
			for _, file := range files {
				if err := in.addFile(cmd, file); err != nil {
					return err
				}
			}
			if in.sample == 0 {
				return errors.New("there are no records to infer a schema from")
			}
			base, _, _ := strings.Cut(filepath.Base(files[0]), ".")
			schema, err := in.Schema(cmp.Or(name, stream, strings.TrimPrefix(base, standardInput), "Record"))
			if err == nil {
				err = errors.Join(printIndented(cmd.OutOrStdout(), []byte(schema)), warnOfMap(cmd.ErrOrStderr(), schema))
			}
			if err != nil || stream == "" {
				return err
			}
			v, err := register(cmd.Context(), c, stream+valueSuffix, version{Schema: schema})
			if err != nil {
				return err
			}
			return sayRegistered(cmd.ErrOrStderr(), v)
		}),
	}
	cmd.Flags().StringVar(&stream, "register", "", "also register the schema for this `stream`")
	cmd.Flags().StringVar(&name, "name", "", "the record's name (default: the stream's, or the file's)")
	cmd.Flags().IntVar(&in.limit, "limit", 0, "look at only so many `records` (default: all)")
	dialectFlags(cmd, &in.dialect)
	return cmd
}

func (in *inference) addFile(cmd *cobra.Command, name string) error {
	file, err := openInput(cmd, name)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := recordfile.NewReader(file, inputName(name), recordfile.Options{Dialect: in.dialect, Guess: true})
	defer reader.Close()
	for ; in.limit <= 0 || in.sample < in.limit; in.sample++ {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case cmd.Context().Err() != nil:
			return errInterrupted
		case err != nil:
			return err
		case record.Fault != nil:
			err = record.Fault
		default:
			err = in.Add(record.JSON)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", inputName(name), record.Line, err)
		}
	}
	return nil
}

// warnOfMap explains a proposal that has no fields, as one key such as "@timestamp" brings about.
func warnOfMap(out io.Writer, text string) error {
	schema, err := avro.Parse(text)
	if err != nil || schema.Root().Kind != avro.Map {
		return err
	}
	return say(out, "this schema is a map, which checks no field by name: a record needs 1 to 1,000 keys of ASCII letters, digits and '_', "+
		`not led by a digit. To take a key such as "user-agent", write a record whose field has it among its aliases`)
}
