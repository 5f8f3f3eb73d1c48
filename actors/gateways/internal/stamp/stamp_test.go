package stamp_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/internal/stamp"
	"headgate/protocol"
)

func TestEarlierVersionsStayAsTheyWere(t *testing.T) {
	s := stamp.New("a.jsonl:")
	var versions []string
	for n := range int64(5000) {
		versions = append(versions, s.Version(n))
	}
	for n, version := range versions {
		require.Equal(t, fmt.Sprint("a.jsonl:", n), version)
	}
}

func TestIDsDependOnSourcePlaceAndMarkAlone(t *testing.T) {
	seen := map[protocol.ID]bool{}
	for _, source := range []string{"a", "b"} {
		s := stamp.New("", source)
		for _, n := range []int64{0, 1, 1<<24 - 1, 1 << 24, 1<<24 + 1, 1 << 26, 1 << 40} {
			for _, mark := range []uint64{0, 1 << 16, ^uint64(0)} {
				id := s.ID(n, mark)
				require.Equal(t, stamp.New("", source).ID(n, mark), id)
				require.False(t, seen[id])
				require.EqualValues(t, 8, id[6]>>4, "the version")
				require.EqualValues(t, 0b10, id[8]>>6, "the variant")
				seen[id] = true
			}
		}
	}
}
