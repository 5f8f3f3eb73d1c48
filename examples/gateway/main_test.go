package main

import (
	"bytes"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheExampleFinishesAtItsNewestRelease(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(".")))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "data")))
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	require.NoError(t, run(filepath.Join(dir, "headgate.yaml")))
	require.Contains(t, logged.String(), "gateway finished gateway=notes version=1.10.0 events=2 dead_letters=0")
}
