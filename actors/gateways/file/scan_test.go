package file

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestAFileRotatedDuringAScanKeepsItsPlace(t *testing.T) {
	for name, replaced := range map[string]bool{"its name is free": false, "another has its name": true} {
		t.Run(name, func(t *testing.T) {
			env := protocol.Env{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
			path := filepath.Join(env.Dir, "in.jsonl")
			g, err := New(env, protocol.GatewaySpec{Options: protocol.Options(`{"path":"in*.jsonl","follow":true}`)})
			require.NoError(t, err)
			var got []string
			r, err := g.(*gateway).resume(nil, func(pull protocol.Pull) error {
				for _, e := range pull.Events {
					got = append(got, string(e.Data))
				}
				return nil
			})
			require.NoError(t, err)
			defer r.close()
			round := func() {
				settled, err := r.round(t.Context())
				require.NoError(t, err)
				require.True(t, settled)
			}
			require.NoError(t, os.WriteFile(path, []byte("1\n"), 0o600))
			round()

			require.NoError(t, os.WriteFile(path, []byte("1\n2\n"), 0o600))
			matches, err := r.matches()
			require.NoError(t, err)
			require.NoError(t, os.Rename(path, filepath.Join(env.Dir, "in.1.jsonl")))
			if replaced {
				require.NoError(t, os.WriteFile(path, nil, 0o600))
			}
			err = r.pair(matches)
			round()
			require.Equal(t, []string{"1", "2"}, got)
			require.ErrorIs(t, err, errMoved)
		})
	}
}
