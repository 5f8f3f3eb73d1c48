package local_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/internal/store"
	"headgate/protocol"
	"headgate/transports/local"
	"headgate/transports/transporttest"
)

func TestConformance(t *testing.T) {
	s, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	transporttest.Run(t, transporttest.Subject{
		New:         func(env protocol.Env) (protocol.Transport, error) { return local.New(env, s, local.Options{}) },
		ExactlyOnce: true,
	})
}
