package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/gatewaytest"
	"headgate/protocol"
)

func TestConformance(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source {
		dir, minor := t.TempDir(), 0
		publish := func(notes []byte) {
			minor++
			draft := filepath.Join(dir, "draft")
			require.NoError(t, os.WriteFile(draft, notes, 0o600))
			require.NoError(t, os.Rename(draft, filepath.Join(dir, fmt.Sprintf("1.%d.0.txt", minor))))
		}
		return gatewaytest.Source{
			Setup:  gatewaytest.Setup{Kind: newReleases, Options: `{"dir":".","follow":true}`, Env: protocol.Env{Dir: dir}},
			Finite: `{"dir":"."}`,
			Append: func(rows []gatewaytest.Row) {
				for _, row := range rows {
					publish(row.JSON())
				}
			},
			AppendBad: func() { publish(nil) },
			Row: func(event protocol.Event) []byte {
				var r release
				require.NoError(t, json.Unmarshal(event.Data, &r))
				return []byte(r.Notes)
			},
		}
	})
}

func TestNoReleaseIsSkippedWhileOthersArePublished(t *testing.T) {
	const count = 2000 // more than one read of a directory returns
	g := releases{Dir: t.TempDir()}
	var publishing sync.WaitGroup
	defer publishing.Wait()
	publishing.Go(func() {
		for minor := range count {
			assert.NoError(t, os.WriteFile(filepath.Join(g.Dir, fmt.Sprintf("1.%d.0.txt", minor)), nil, 0o600))
		}
	})
	for listed := 0; listed < count && !t.Failed(); {
		pending, err := g.after(nil)
		require.NoError(t, err)
		if listed = len(pending); listed > 0 {
			require.Equal(t, version{1, listed - 1, 0}, pending[listed-1])
		}
	}
}
