package faults

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A limit on the size of its files makes the kernel fail the real server's write to its log.
func TestFailedWriteStopsTheServer(t *testing.T) {
	t.Parallel()
	s, l := serve(t, "", "a"), newLedger("a", killMix)
	require.NoError(t, unix.Prlimit(s.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}, nil))
	stop := load(t, s.post, 4, l)
	require.Equal(t, 1, s.awaitExit(t))
	require.Contains(t, s.Log(), "the store cannot write")
	require.Contains(t, s.Log(), "file too large")

	s.Start()
	l.advance(t, 20)
	stop()
	s.finish(t)
	s.Start()
	l.verify(t, s.stored(t, "a"))
}
