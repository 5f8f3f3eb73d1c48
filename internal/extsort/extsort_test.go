package extsort

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSortsStablyInAnyMemory(t *testing.T) {
	for _, prefix := range []string{"", "a long shared prefix/"} {
		for _, memory := range []int{1, 4 << 10, 1 << 20} {
			random, dir := rand.New(rand.NewPCG(1, uint64(memory))), t.TempDir()
			s := New(dir, memory)
			var want, got []Row
			for i := range 2000 {
				key := []byte(prefix)
				for range random.IntN(12) {
					key = append(key, "\x00\x00\x00\xff"[random.IntN(4)])
				}
				row := Row{key, random.Int64N(5) - 2, []byte(strconv.Itoa(i))}
				want = append(want, row)
				require.NoError(t, s.Add(row))
			}
			require.NoError(t, s.Each(func(r Row) error {
				got = append(got, Row{bytes.Clone(r.Key), r.Rank, bytes.Clone(r.Value)})
				return nil
			}))
			s.Close()
			slices.SortStableFunc(want, func(a, b Row) int { return compare(&a, &b) })
			require.Equal(t, want, got)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Empty(t, left)
		}
	}
}

func TestNamesAMissingDirectory(t *testing.T) {
	s := New(t.TempDir()+"/missing", 1)
	require.NoError(t, s.Add(Row{}))
	require.ErrorContains(t, s.Add(Row{}), "missing")
}
