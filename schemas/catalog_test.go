package schemas

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"headgate/protocol"
)

// inBubble runs a test on a fake clock, on which settle lets every node catch up or reconnect.
func inBubble(t *testing.T, test func(t *testing.T, settle func())) {
	synctest.Test(t, func(t *testing.T) {
		test(t, func() {
			<-time.After(4 * retryInterval)
			synctest.Wait()
		})
	})
}

func TestCatalogSurvivesRestart(t *testing.T) {
	local := &disk{}
	n := startNode(t, local, nil)
	first := n.add("a-value", withFields("x:int"))
	require.NoError(t, n.Directory().Set(t.Context(), Compatibility, "a-value", "NONE"))
	_, err := n.catalog.PutIngestor(t.Context(), protocol.IngestorSpec{Name: "eu", Destination: "orders"})
	require.NoError(t, err)

	n = startNode(t, local, nil)
	require.Equal(t, first, n.resolve("a-value"))
	require.Equal(t, protocol.SchemaRef{Subject: "a-value", Version: 2, ID: 2}, n.add("a-value", `"string"`))
	require.Equal(t, []protocol.IngestorSpec{{Name: "eu", Destination: "orders"}}, n.catalog.Ingestors())
}

func TestFailedSyncChangesNothing(t *testing.T) {
	n := startNode(t, &disk{err: errors.New("disk full")}, nil)
	_, err := n.Register(t.Context(), "a-value", `"int"`)
	requireProblem(t, protocol.CodeUnavailable, err)
	_, err = n.Resolve(t.Context(), "a-value")
	requireProblem(t, protocol.CodeNoSchema, err)
	require.ErrorContains(t, err, "headgate schema add a FILE")
}

func TestDamagedLocalCopyStopsTheStart(t *testing.T) {
	local := &disk{}
	n := startNode(t, local, nil)
	for _, text := range []string{`"int"`, `"long"`, `"double"`} {
		n.add("a-value", text)
	}
	_, err := OpenCatalog(t.Context(), &disk{entries: slices.Delete(local.entries, 1, 2)}, nil, discard)
	require.ErrorContains(t, err, "entry 2 is damaged or out of place")
}

func TestRacingNodesAgreeOnEveryID(t *testing.T) {
	inBubble(t, func(t *testing.T, _ func()) {
		shared := &topic{}
		nodes := []testNode{startNode(t, &disk{}, shared), startNode(t, &disk{}, shared), startNode(t, &disk{}, shared)}
		var given sync.Map
		var group errgroup.Group
		for i := range 90 {
			group.Go(func() error {
				text := withFields(fmt.Sprintf("f%d:int=0", i/2)) // each comes twice, to different nodes
				ref, err := nodes[i%3].Register(t.Context(), fmt.Sprintf("s%d", i/2%5), text)
				if other, _ := given.LoadOrStore(ref, text); err == nil && other != text {
					err = fmt.Errorf("%v was given to two schemas", ref)
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		count := 0
		for key, text := range given.Range {
			ref := key.(protocol.SchemaRef)
			for _, n := range append(nodes, startNode(t, &disk{}, shared)) {
				require.Equal(t, text, n.text(ref.ID))
				require.Equal(t, ref, n.resolve(fmt.Sprintf("%s@%d", ref.Subject, ref.Version)))
			}
			count++
		}
		require.Equal(t, 45, count)
	})
}

func TestWriterThatLosesIsCheckedAgain(t *testing.T) {
	shared := &topic{}
	a, b := startNode(t, &disk{}, shared), startNode(t, &disk{}, shared)
	raced := false
	err := a.catalog.change(t.Context(), func(s *state) (*command, error) {
		_, cmd, err := s.planRegister(Entry{protocol.SchemaRef{Subject: "s"}, Definition{Text: `"int"`}})
		if !raced {
			raced = true
			b.add("s", `"string"`)
		}
		return cmd, err
	})
	requireProblem(t, CodeIncompatibleSchema, err)
	require.Len(t, shared.entries, 2)
	require.Equal(t, `"string"`, startNode(t, &disk{}, shared).text(1))
}

func TestNodeCatchesUpBeforeItRefuses(t *testing.T) {
	inBubble(t, func(t *testing.T, _ func()) {
		shared := &topic{silent: true}
		a, b := startNode(t, &disk{}, shared), startNode(t, &disk{}, shared)
		require.Equal(t, a.add("s", withFields("x:int")), b.resolve("s"))

		second := a.add("s", withFields("x:int", "y:int=0"))
		require.Equal(t, 1, b.resolve("s").Version, "a hit costs no read")
		require.True(t, b.Refresh(t.Context(), "s"))
		require.Equal(t, second, b.resolve("s"))

		value, err := b.AppendJSON(t.Context(), nil, []byte{0, 0, 0, 0, byte(a.add("t", `"int"`).ID), 14})
		require.NoError(t, err)
		require.Equal(t, "7", string(value))
	})
}

func TestRefreshIsRateLimited(t *testing.T) {
	inBubble(t, func(t *testing.T, _ func()) {
		shared := &topic{}
		n := startNode(t, &disk{}, shared)
		for range 1000 {
			n.Refresh(t.Context(), "s")
		}
		require.Equal(t, 1+20, shared.reads)
	})
}

func TestIngestorsReachEveryNode(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		shared := &topic{}
		a, b := startNode(t, &disk{}, shared), startNode(t, &disk{}, shared)
		var onA, onB []int
		a.catalog.OnIngestors(func(specs []protocol.IngestorSpec) { onA = append(onA, len(specs)) })
		b.catalog.OnIngestors(func(specs []protocol.IngestorSpec) { onB = append(onB, len(specs)) })

		created, err := a.catalog.PutIngestor(t.Context(), protocol.IngestorSpec{Name: "eu"})
		require.NoError(t, err)
		require.True(t, created)
		require.Equal(t, []int{0, 1}, onA)
		a.add("s", `"int"`)
		settle()
		require.Equal(t, []int{0, 1}, onB)

		created, err = b.catalog.PutIngestor(t.Context(), protocol.IngestorSpec{Name: "eu", Destination: "x"})
		require.NoError(t, err)
		require.False(t, created)
		require.NoError(t, b.catalog.DeleteIngestor(t.Context(), "eu"))
		requireProblem(t, protocol.CodeNotFound, a.catalog.DeleteIngestor(t.Context(), "eu"))
		require.Empty(t, a.catalog.Ingestors())
	})
}

func TestLocalCatalogMovesIntoAnEmptyLog(t *testing.T) {
	local, shared := &disk{}, &topic{}
	alone := startNode(t, local, nil)
	first, second := alone.add("a", `"int"`), alone.add("b", `"string"`)

	shared.entries = slices.Clone(local.entries[:1]) // an earlier move stopped half way
	require.NoError(t, startNode(t, local, shared).catalog.Confirmed())
	other := startNode(t, &disk{}, shared)
	require.Equal(t, first, other.resolve("a"))
	require.Equal(t, second, other.resolve("b"))
	require.Equal(t, 3, other.add("c", `"long"`).ID)
}

func TestRunningNodeRefillsALostLog(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		shared := &topic{}
		ref := startNode(t, &disk{}, shared).add("a", `"int"`)
		settle()
		shared.with(func() { shared.entries = nil })
		settle()
		require.Equal(t, ref, startNode(t, &disk{}, shared).resolve("a"))
	})
}

func TestDisagreementStopsTheStart(t *testing.T) {
	base := &disk{}
	startNode(t, base, nil).add("a", `"int"`)
	grown := func(from [][]byte, text string) [][]byte {
		d := &disk{entries: slices.Clone(from)}
		startNode(t, d, nil).add("b", text)
		return d.entries
	}
	ours := grown(base.entries, `"long"`)
	for want, shared := range map[string]*topic{
		"the data directory belongs to catalog": {entries: grown(nil, `"string"`)},
		"differ from revision 2 on":             {entries: grown(base.entries, `"string"`)},
		"does not begin with the first entry":   {entries: ours[1:]},
		"if it holds other data":                {entries: [][]byte{[]byte("hello")}},
		"upgrade this node":                     {entries: [][]byte{[]byte(`{"headgate_catalog":2}`)}},
		"has a gap":                             {err: protocol.Problemf(protocol.CodeConflict, "it has a gap")},
	} {
		local, before := &disk{entries: slices.Clone(ours)}, len(shared.entries)
		_, err := OpenCatalog(t.Context(), local, shared, discard)
		require.ErrorContains(t, err, want)
		require.Equal(t, ours, local.entries)
		require.Len(t, shared.entries, before)
	}
}

func TestStrayEntriesAreIgnored(t *testing.T) {
	shared := &topic{}
	a := startNode(t, &disk{}, shared)
	a.add("a", `"int"`)
	shared.with(func() { shared.entries = append(shared.entries, nil, []byte("{}"), shared.entries[0]) })
	require.Equal(t, a.add("b", `"long"`), startNode(t, &disk{}, shared).resolve("b"))
}

func TestMismatchFoundAfterAnOutageIsFatal(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		local, shared := &disk{}, &topic{}
		startNode(t, local, nil).add("a", `"int"`)
		startNode(t, &disk{}, shared).add("a", `"string"`)
		shared.fail(errRefused)

		n := startNode(t, local, shared)
		shared.fail(nil)
		settle()
		require.ErrorContains(t, <-n.catalog.Err(), "one schema id could mean two things")
		requireProblem(t, protocol.CodeUnavailable, n.catalog.Confirmed())
	})
}

func TestOutageKeepsReadsAndRefusesChanges(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		local, shared := &disk{}, &topic{}
		n := startNode(t, local, shared)
		ref := n.add("a-value", withFields("x:int"))
		n.catalog.Close()
		shared.fail(errRefused)

		n = startNode(t, local, shared)
		require.ErrorContains(t, n.catalog.Confirmed(), "connection refused")
		require.NoError(t, n.load("a", " "+withFields("x:int")))
		require.Equal(t, ref, n.add("a-value", withFields("x:int")))
		require.Equal(t, ref, n.resolve("a-value"))
		require.Len(t, local.entries, 1)

		_, err := n.Register(t.Context(), "b", `"int"`)
		requireProblem(t, protocol.CodeUnavailable, err)
		_, err = n.Resolve(t.Context(), "b")
		requireProblem(t, protocol.CodeUnavailable, err)
		_, err = n.catalog.PutIngestor(t.Context(), protocol.IngestorSpec{Name: "eu"})
		requireProblem(t, protocol.CodeUnavailable, err)
		_, err = n.Register(t.Context(), "b", `"integer"`)
		requireProblem(t, CodeInvalidSchema, err)

		shared.fail(nil)
		settle()
		require.NoError(t, n.catalog.Confirmed())
		require.Equal(t, 2, n.add("b", `"int"`).ID)

		shared.fail(protocol.Problemf(protocol.CodeConflict, "its retention was shortened"))
		settle()
		require.Empty(t, n.catalog.Err(), "a node that has confirmed its ids goes on")
	})
}

func TestUnacknowledgedWriteIsSafeToRepeat(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		shared := &topic{loseAcks: true}
		n := startNode(t, &disk{}, shared)
		_, err := n.Register(t.Context(), "a", `"int"`)
		require.ErrorContains(t, err, "may still take effect")
		settle()
		require.Equal(t, protocol.SchemaRef{Subject: "a", Version: 1, ID: 1}, n.add("a", `"int"`))
	})
}
