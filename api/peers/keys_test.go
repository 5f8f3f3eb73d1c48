package peers

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOfSeveralMissingNodesTheOwnerIsNamed(t *testing.T) {
	nodes := trio(t, Config{Grace: time.Hour, patience: time.Minute})
	var owners []string
	for i := range 100 {
		owner, _ := nodes[0].place(keyOf(i))
		owners = append(owners, owner)
	}
	nodes[1].Close()
	nodes[2].Close()
	for i, owner := range owners {
		if _, place := nodes[0].place(keyOf(i)); owner == "a" {
			require.NoError(t, place.Absent)
		} else {
			require.ErrorContains(t, place.Absent, "the node "+owner+" ")
		}
	}
}
