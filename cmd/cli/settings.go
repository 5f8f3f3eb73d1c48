package cli

import (
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"headgate"
	"headgate/protocol"
)

// settings are the flags that make a server's config.
type settings struct {
	config, listen, dataDir, kafka, registry, schemas, node, logFormat string
	logLevel                                                           slog.Level
	noAuth                                                             bool
}

const settingsHelp = `Flags beat HEADGATE_* variables (HEADGATE_DATA_DIR for --data-dir, and so on),
which beat the config file.`

func (s *settings) addFlags(cmd *cobra.Command) {
	defaults, flags := headgate.DefaultConfig(), cmd.Flags()
	flags.StringVar(&s.config, "config", "", "the YAML config `file`")
	flags.StringVar(&s.listen, "listen", defaults.Listen, "the `address` to serve on; port 0 picks a free one")
	flags.StringVar(&s.dataDir, "data-dir", defaults.DataDir, "the `directory` of the journal and the local streams")
	flags.StringVar(&s.kafka, "kafka", "", "Kafka `brokers`, separated by commas: declares the transport kafka")
	flags.StringVar(&s.registry, "registry", "", "the `URL` of an outside schema registry")
	flags.StringVar(&s.schemas, "schemas", "", "a `directory` whose files NAME.avsc are registered as NAME-value")
	flags.StringVar(&s.node, "node", "", "this server's `name` among its peers (default: the host's)")
	flags.BoolVar(&s.noAuth, "no-auth", false, "listen beyond loopback with no tokens: anyone who can connect may do anything")
	flags.TextVar(&s.logLevel, "log-level", defaults.Log.Level, "the least `level` logged: debug, info, warn or error")
	flags.StringVar(&s.logFormat, "log-format", defaults.Log.Format, "text or json")
	completeWith(cmd, "log-level", "debug", "info", "warn", "error")
	completeWith(cmd, "log-format", "text", "json")
}

// load returns the config that the file, the environment and the flags add up to, or every
// problem with it.
func (s *settings) load(cmd *cobra.Command, kinds *headgate.Kinds) (*headgate.Config, error) {
	err := fromEnvironment(cmd, "config", "listen", "data-dir", "kafka", "registry", "schemas", "node", "no-auth", "log-level", "log-format")
	if err != nil {
		return nil, err
	}
	cfg := headgate.DefaultConfig()
	if s.config != "" {
		if cfg, err = headgate.LoadConfig(s.config); cfg == nil {
			return nil, err
		}
	}
	if err := s.override(cmd, cfg); err != nil {
		return nil, err
	}
	return cfg, cfg.Explain(err, headgate.Check(cfg, kinds))
}

func (s *settings) override(cmd *cobra.Command, cfg *headgate.Config) (err error) {
	given := cmd.Flags().Changed
	for name, setting := range map[string]func(){
		"listen":     func() { cfg.Listen = s.listen },
		"node":       func() { cfg.Node = s.node },
		"no-auth":    func() { cfg.NoAuth = s.noAuth },
		"log-level":  func() { cfg.Log.Level = s.logLevel },
		"log-format": func() { cfg.Log.Format = s.logFormat },
	} {
		if given(name) {
			setting()
		}
	}
	// A path on the command line starts at the working directory, not at the config file.
	for name, path := range map[string]*string{"data-dir": &cfg.DataDir, "schemas": &cfg.Schemas.Dir} {
		if value := cmd.Flags().Lookup(name).Value.String(); given(name) && value == "" {
			*path = ""
		} else if given(name) {
			if *path, err = filepath.Abs(value); err != nil {
				return err
			}
		}
	}
	if s.registry != "" {
		if cfg.Schemas.Registry == nil {
			cfg.Schemas.Registry = &headgate.RegistryConfig{}
		}
		cfg.Schemas.Registry.URL = s.registry
	}
	if s.kafka != "" {
		return setBrokers(cfg, s.kafka)
	}
	return nil
}

// setBrokers declares the transport "kafka", keeping whatever else the file says of it.
func setBrokers(cfg *headgate.Config, list string) error {
	const name = "kafka"
	transport := cfg.Transports[name]
	if transport.Kind != "" && transport.Kind != name {
		return usagef("--kafka sets the brokers of the transport kafka, but in the config its kind is %q", transport.Kind)
	}
	var options map[string]protocol.Options
	if err := transport.Options.Decode(&options); err != nil {
		return err
	}
	merged := map[string]any{}
	for option, value := range options {
		merged[option] = value
	}
	merged["brokers"] = strings.Fields(strings.ReplaceAll(list, ",", " "))
	text, err := json.Marshal(merged)
	cfg.Transports[name] = headgate.TransportConfig{Kind: name, Options: text}
	return err
}
