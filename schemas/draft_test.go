package schemas

import (
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func TestNodesThatFirstStartInAnOutageMerge(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		shared, local := &topic{err: errRefused}, &disk{}
		a, b := startNode(t, local, shared), startNode(t, &disk{}, shared)
		require.NoError(t, a.load("both", `"int"`))
		require.NoError(t, a.load("mine", `"long"`))
		require.NoError(t, b.load("theirs", `"string"`))
		require.NoError(t, b.load("both", `"int"`))
		refs := []protocol.SchemaRef{a.resolve("both-value"), a.resolve("mine-value"), b.resolve("theirs-value")}
		require.Equal(t, refs[0], b.resolve("both-value"))

		a.catalog.Close()
		a = startNode(t, local, shared)
		require.Equal(t, refs[1], a.resolve("mine-value"), "a draft survives a restart")
		requireProblem(t, CodeIncompatibleSchema, a.load("mine", `"string"`))

		shared.fail(nil)
		settle()
		a.catalog.Close()
		for _, n := range []testNode{startNode(t, local, shared), b, startNode(t, &disk{}, shared)} {
			require.NoError(t, n.catalog.Confirmed())
			require.Empty(t, n.catalog.pendingDrafts())
			for _, ref := range refs {
				require.Equal(t, ref, n.resolve(ref.Subject))
			}
		}
		require.Equal(t, 1, b.add("later", `"double"`).ID)
	})
}

func TestDraftKeepsItsIDWhateverTheLogHolds(t *testing.T) {
	v1 := withFields("x:int")
	for name, c := range map[string]struct {
		file   string
		latest int
	}{
		"the same schema":     {v1, 1},
		"a compatible one":    {withFields("x:int", "y:int=0"), 2},
		"an incompatible one": {withFields("x:string"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, settle func()) {
				shared := &topic{}
				old := startNode(t, &disk{}, shared)
				old.add("s-value", v1)
				shared.fail(errRefused)

				fresh := startNode(t, &disk{}, shared)
				require.NoError(t, fresh.load("s", c.file))
				journaled := fresh.resolve("s-value").ID
				shared.fail(nil)
				settle()

				for _, n := range []testNode{old, fresh} {
					require.Equal(t, v1, n.text(1))
					require.Equal(t, c.file, n.text(journaled))
					require.Equal(t, c.latest, n.resolve("s-value").Version)
				}
			})
		})
	}
}

func TestDraftWhoseIDIsTakenStopsTheNode(t *testing.T) {
	inBubble(t, func(t *testing.T, settle func()) {
		local, shared := &disk{}, &topic{}
		apart := startNode(t, local, &topic{err: errRefused})
		require.NoError(t, apart.load("s", `"int"`))
		id := apart.resolve("s-value").ID
		apart.catalog.Close()

		d := startNode(t, &disk{}, shared).Directory()
		require.NoError(t, d.Set(t.Context(), Mode, "", "IMPORT"))
		_, err := d.Register(t.Context(), Entry{protocol.SchemaRef{Subject: "t", ID: id}, Definition{Text: `"string"`}})
		require.NoError(t, err)
		settle()

		_, err = OpenCatalog(t.Context(), local, shared, discard)
		require.ErrorContains(t, err, "set catalog.topic to an unused name")
		require.Equal(t, `"int"`, startNode(t, local, &topic{}).text(id), "the remedy works")
	})
}
