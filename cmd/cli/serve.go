package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"headgate"
)

func (a *app) serveCommand() *cobra.Command {
	var s settings
	var untilFinished bool
	var profile string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a server",
		Long: `Run a server until SIGINT or SIGTERM. Once it listens, it prints its URL to
standard output; logs go to standard error.

` + settingsHelp,
		Example: `headgate serve --schemas ./schemas
headgate serve --kafka localhost:9092
headgate serve --config headgate.yaml --until-finished`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			cfg, err := s.load(cmd, a.kinds)
			if err != nil {
				return err
			}
			paceCollector()
			stopProfile, err := profileCPU(profile)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, stopProfile()) }()
			server, err := headgate.New(cmd.Context(), cfg, headgate.Options{
				Kinds: a.kinds, Logger: newLogger(cmd.ErrOrStderr(), cfg.Log), Version: a.version, UntilFinished: untilFinished,
			})
			if err != nil {
				return cfg.Explain(err)
			}
			_ = say(cmd.OutOrStdout(), "headgate is listening on %s", server.URL()) // it serves whether or not anyone reads this
			return cfg.Explain(server.Run(cmd.Context()))
		},
	}
	s.addFlags(cmd)
	cmd.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile of the run to this `file`, for go tool pprof")
	cmd.Flags().BoolVar(&untilFinished, "until-finished", false,
		"exit once every gateway has finished and all is delivered; with status 1 if there were dead letters")
	return cmd
}

func newLogger(out io.Writer, config headgate.LogConfig) *slog.Logger {
	options := &slog.HandlerOptions{Level: config.Level}
	if config.Format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

func (a *app) checkCommand() *cobra.Command {
	var s settings
	var connect bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check a config without starting a server",
		Long: `Report every problem in a config, each with its line. With --connect, also name
each server that cannot be reached, and each missing topic or permission.
Nothing is written anywhere.

` + settingsHelp,
		Example: `headgate check headgate.yaml
headgate check --config headgate.yaml --connect`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				if s.config != "" {
					return usagef("name the config once: as FILE, or with --config")
				}
				if err := cmd.Flags().Set("config", args[0]); err != nil {
					return err
				}
			}
			cfg, err := s.load(cmd, a.kinds)
			if err != nil {
				return err
			}
			verdict := s.config + " is valid"
			if s.config == "" {
				verdict = "no config file was named; the flags and defaults are valid"
			}
			if connect {
				ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
				defer cancel()
				if err := cfg.Explain(errors.Join(headgate.Probe(ctx, cfg, a.kinds)...)); err != nil {
					return err
				}
				verdict += ", and every connection works"
			}
			return say(cmd.OutOrStdout(), "%s", verdict)
		},
	}
	s.addFlags(cmd)
	cmd.Flags().BoolVar(&connect, "connect", false, "also test every connection and permission")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long --connect may take")
	return cmd
}

func (a *app) repairCommand() *cobra.Command {
	var dataDir string
	cmd := &cobra.Command{
		Use:   "repair --data-dir DIR",
		Short: "Let a server start again on a damaged data directory",
		Long: `Keep what can still be read of a data directory that a server refuses as damaged,
and log what is lost. Stop the server, and copy the directory, first.`,
		Example: "headgate repair --data-dir ./data",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := fromEnvironment(cmd, "data-dir"); err != nil {
				return err
			}
			if dataDir == "" {
				return usagef("name the directory with --data-dir")
			}
			return headgate.Repair(dataDir, newLogger(cmd.ErrOrStderr(), headgate.LogConfig{}))
		},
	}
	cmd.Flags().StringVar(&dataDir, "data-dir", "", "the damaged `directory`")
	return cmd
}
