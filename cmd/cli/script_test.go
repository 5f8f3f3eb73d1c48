package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"headgate"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"headgate": func() { os.Exit(Main(headgate.Builtin(), "test")) }})
}

// TestScripts runs the command line as a user does, against a real server.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"server": startServer, "exits": exits, "until": until},
	})
}

// startServer is `server [CONFIG]`: it runs one in this process, and sets HEADGATE_URL.
func startServer(ts *testscript.TestScript, _ bool, args []string) {
	cfg := headgate.DefaultConfig()
	if len(args) > 0 {
		var err error
		cfg, err = headgate.LoadConfig(ts.MkAbs(args[0]))
		ts.Check(err)
	}
	cfg.Listen, cfg.DataDir, cfg.Node = "127.0.0.1:0", ts.MkAbs("data"), "a"
	ctx, stop := context.WithCancel(context.Background())
	ts.Defer(stop)
	server, err := headgate.New(ctx, cfg, headgate.Options{Kinds: headgate.Builtin(), Logger: slog.New(slog.DiscardHandler), Version: "test"})
	ts.Check(err)
	ended := make(chan error)
	go func() { ended <- server.Run(ctx) }()
	ts.Defer(func() {
		stop()
		ts.Check(<-ended)
	})
	ts.Setenv("HEADGATE_URL", server.URL())
}

// exits is `exits STATUS COMMAND...`.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if err == nil && args[0] == "0" {
		return
	}
	if failed, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(failed.ExitCode()) != args[0] {
		ts.Fatalf("expected the exit status %s, got %v", args[0], err)
	}
}

// until is `until TEXT COMMAND...`: it runs the command until it prints the text.
func until(ts *testscript.TestScript, _ bool, args []string) {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); <-ticker.C {
		if ts.Exec(args[1], args[2:]...) == nil && strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return
		}
	}
	ts.Fatalf("the command never printed %q", args[0])
}

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command-line.md")
	require.NoError(t, err)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		require.Contains(t, cmd.Example, cmd.CommandPath())
		require.Contains(t, string(manual), strings.TrimPrefix(cmd.CommandPath(), "headgate "))
		for _, sub := range cmd.Commands() {
			if cmd.Name() != "completion" { // the shells' own help says how to load each
				visit(sub)
			}
		}
	}
	visit((&app{}).rootCommand())
}

func TestUsersTextCannotDriveATerminal(t *testing.T) {
	require.Equal(t, "é a\\u001b[2J\\u000a\\u009b\\u202e\ufffd", printable("é a\x1b[2J\n\u009b\u202e\xff"))
}
