package schemas

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestEachLevelChecksItsDirectionAndDepth(t *testing.T) {
	// Each change is a history and a next version, with the levels that refuse it.
	changes := []struct {
		history []string
		refused []string
	}{
		{[]string{withFields("a:int"), withFields("a:int", "b:int=0")}, nil},
		{[]string{withFields("a:int"), withFields("a:int", "b:int")}, []string{"BACKWARD", "BACKWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}},
		{[]string{withFields("a:int"), withFields("a:long")}, []string{"FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE"}},
		{[]string{withFields("a:int"), withFields("a:int", "b:int=0"), withFields("a:int", "b:int")}, []string{"BACKWARD_TRANSITIVE", "FULL_TRANSITIVE"}},
		{[]string{withFields("a:int", "b:int"), withFields("a:int", "b:int=0"), withFields("a:int")}, []string{"FORWARD_TRANSITIVE", "FULL_TRANSITIVE"}},
	}
	for _, change := range changes {
		var refused []string
		for _, l := range settingValues[Compatibility] {
			n := startNode(t, &disk{}, nil)
			require.NoError(t, n.Directory().Set(t.Context(), Compatibility, "", l))
			last := len(change.history) - 1
			for _, text := range change.history[:last] {
				n.add("s", text)
			}
			breaks, err := n.Directory().Check(t.Context(), "s", AllVersions, Definition{Text: change.history[last]})
			require.NoError(t, err)
			if _, err = n.Register(t.Context(), "s", change.history[last]); err != nil {
				requireProblem(t, CodeIncompatibleSchema, err)
				refused = append(refused, l)
			}
			require.Equal(t, err != nil, len(breaks) > 0)
		}
		require.Equal(t, change.refused, refused, change.history)
	}
}

func TestCandidatesAreRecentAndCompatible(t *testing.T) {
	n := startNode(t, &disk{}, nil)
	require.NoError(t, n.Directory().Set(t.Context(), Compatibility, "s", "NONE"))
	n.add("s", withFields("a:string"))
	n.add("s", withFields("a:int"))
	n.add("s", withFields("a:int", "b:int"))
	n.add("s", withFields("a:int", "b:int", "c:int=0"))
	require.Equal(t, []int{4, 3}, n.candidateVersions("s@latest"))
	require.Equal(t, []int{1}, n.candidateVersions("s@1"))

	require.NoError(t, n.Directory().Set(t.Context(), Compatibility, "s", "FORWARD"))
	require.Equal(t, []int{4, 3, 2}, n.candidateVersions("s"))
	_, err := n.Directory().Delete(t.Context(), "s", Latest, false)
	require.NoError(t, err)
	require.Equal(t, []int{3, 2}, n.candidateVersions("s"))
	_, err = n.Resolve(t.Context(), "s@4")
	requireProblem(t, protocol.CodeNoSchema, err)

	for i := range 2 * maxCandidates {
		n.add("long@history", withFields(fmt.Sprintf("f%d:int=0", i)))
	}
	require.Len(t, n.candidateVersions("long@history"), maxCandidates)
}

func TestCachedCandidatesDoNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outside, _ := startOutside(t)
		for _, n := range []testNode{startNode(t, &disk{}, nil), outside} {
			id, ctx := n.add("s", `"int"`).ID, t.Context()
			for name, id := range map[string]int{"s": 0, "s@1": 0, "": id} {
				var err error
				require.Zero(t, testing.AllocsPerRun(10_000, func() { _, err = n.Candidates(ctx, name, id) }), name)
				require.NoError(t, err)
			}
		}
	})
}

func TestDeletedIDIsNeverReusedAndStillDecodes(t *testing.T) {
	n := startNode(t, &disk{}, nil)
	n.add("s", `"int"`)
	for _, permanent := range []bool{false, true} {
		_, err := n.Directory().Delete(t.Context(), "s", AllVersions, permanent)
		require.NoError(t, err)
	}
	require.Equal(t, protocol.SchemaRef{Subject: "s", Version: 1, ID: 2}, n.add("s", `"string"`))
	value, err := n.AppendJSON(t.Context(), nil, []byte{0, 0, 0, 0, 1, 14})
	require.NoError(t, err)
	require.Equal(t, "7", string(value))
	_, err = n.Candidates(t.Context(), "", 1)
	requireProblem(t, protocol.CodeNoSchema, err)
	_, err = n.AppendJSON(t.Context(), nil, []byte(`{"a":1}`))
	require.ErrorContains(t, err, "not in Confluent framing")
}

func TestLoadDirNamesEveryBadFile(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"good.avsc": "\ufeff\"int\"", "bad.avsc": `{"type":"rec"}`, "a b.avsc": `"int"`, "notes.txt": "", "._good.avsc": ""} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	n := startNode(t, &disk{}, nil)
	err := n.LoadDir(t.Context(), dir)
	require.ErrorContains(t, err, "bad.avsc: invalid schema")
	require.ErrorContains(t, err, "a b.avsc: a schema file is named after its stream")
	require.NotContains(t, err.Error(), "good")
	subjects, err := n.Subjects(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"good-value"}, subjects)
	require.ErrorIs(t, n.LoadDir(t.Context(), filepath.Join(dir, "missing")), os.ErrNotExist)
}

func TestHasAsksNobodyAndOutlastsAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		shared := &topic{}
		n := startNode(t, &disk{}, shared)
		n.add("s", `"int"`)
		shared.fail(errRefused)
		settle()
		reads := shared.reads
		for subject, want := range map[string]bool{"s": true, "t": false} {
			has, err := n.Has(t.Context(), subject)
			require.NoError(t, err)
			require.Equal(t, want, has)
		}
		require.Equal(t, reads, shared.reads)

		_, err := startNode(t, &disk{}, shared).Has(t.Context(), "s")
		requireProblem(t, protocol.CodeUnavailable, err)
	})
}

func TestHasOnAnOutsideRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, o := startOutside(t)
		o.add("s", `"int"`)
		for subject, want := range map[string]bool{"s": true, "t": false} {
			has, err := n.Has(t.Context(), subject)
			require.NoError(t, err)
			require.Equal(t, want, has)
		}
		o.status.Store(http.StatusBadGateway)
		_, err := n.Has(t.Context(), "u")
		requireProblem(t, protocol.CodeUnavailable, err)
	})
}
