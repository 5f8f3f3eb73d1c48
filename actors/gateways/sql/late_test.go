package sql_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways/gatewaytest"
)

var (
	anyServer = []scenario{
		{"a late commit is taken, across restarts", lateCommit},
		{"a long transaction fills the window, and loses nothing", fullWindow},
		{"transactions that overlap at random", overlapping},
		{"a time in the future hides nothing", futureRow},
		{"the server crashes", serverCrash},
	}
	onlyPostgres = []scenario{
		{"now() of a transaction that has not written yet", idleBeforeWriting},
		{"a prepared transaction", preparedTransaction},
	}
	onlyMariaDB = []scenario{{"without the PROCESS privilege", withoutProcess}}
)

// overtake commits rows one at a time, and waits for each. Without regard for open transactions,
// the floor would follow them.
func overtake(h *harness, running *gatewaytest.Running, from, to int) {
	for n := from; n < to; n++ {
		taken := len(h.engine.Events())
		h.insert(n, n+1, func(n int) int { return n })
		running.AwaitEvents(taken + 1)
	}
}

// requireOnce waits until the rows numbered from 0 have come, and a last scan finds no more.
func requireOnce(h *harness, running *gatewaytest.Running, rows int, more settings) {
	running.AwaitEvents(rows)
	running.Stop()
	h.drain(more)
	want := make([]int, rows)
	for n := range want {
		want[n] = n
	}
	require.ElementsMatch(h, want, h.numbers(h.engine.Events()))
}

func lateCommit(h *harness) {
	h.exec(plainTable)
	late := h.begin("INSERT INTO t VALUES (0, 0)")
	running := h.start(nil)
	overtake(h, running, 1, 6)
	running.Stop()
	running = h.start(nil)
	overtake(h, running, 6, 12)
	require.NoError(h, late.Commit())
	running.AwaitEvents(12)
	require.Equal(h, "11, 11", running.Status().Version, "the version only grows")
	requireOnce(h, running, 12, nil)
}

func fullWindow(h *harness) {
	h.exec(plainTable)
	late, small := h.begin("INSERT INTO t VALUES (0, 0)"), settings{"window": 20}
	h.insert(1, 100, func(n int) int { return n })
	running := h.start(small)
	running.Await("the window to fill", func() bool { return running.Status().Lag == 79 })
	require.Len(h, h.engine.Events(), 20)
	require.NoError(h, late.Commit())
	requireOnce(h, running, 100, small)
}

func overlapping(h *harness) {
	h.exec("CREATE TABLE t (v %s PRIMARY KEY, n int)", h.pick("bigserial", "bigint AUTO_INCREMENT", ""))
	h.db.SetMaxIdleConns(8)
	random, more := rand.New(rand.NewPCG(7, 7)), settings{"cursor": "v", "poll": "1ms", "grace": h.pick("0s", "200ms", "")}
	running := h.start(more)
	var (
		open      []*sql.Tx
		committed int
	)
	const rows = 200
	for n := 0; n < rows || len(open) > 0; {
		if n < rows && len(open) < 1+random.IntN(6) {
			open = append(open, h.begin(fmt.Sprintf("INSERT INTO t (n) VALUES (%d)", n)))
			n++
			continue
		}
		i := random.IntN(len(open))
		require.NoError(h, open[i].Commit())
		open, committed = append(open[:i], open[i+1:]...), committed+1
		if running.AwaitEvents(committed); random.IntN(40) == 0 {
			running.Stop()
			running = h.start(more)
		}
	}
	requireOnce(h, running, rows, more)
}

func futureRow(h *harness) {
	h.exec("CREATE TABLE t (v %s, n int)", h.pick("timestamptz", "datetime", ""))
	h.exec("INSERT INTO t VALUES ('2020-01-01', 0), ('2999-01-01', 1)")
	require.Equal(h, []int{0, 1}, h.numbers(h.drain(nil)))
	h.exec("INSERT INTO t VALUES ('2020-01-02', 2)")
	require.Equal(h, []int{2}, h.numbers(h.drain(nil)))
}

func serverCrash(h *harness) {
	h.exec(plainTable)
	running := h.start(nil)
	overtake(h, running, 0, 3)
	h.server.Crash()
	running.AwaitState("paused")
	h.server.Start(h)
	overtake(h, running, 3, 6)
	requireOnce(h, running, 6, nil)
}

// idleBeforeWriting reads as a user who may see nothing of other sessions.
func idleBeforeWriting(h *harness) {
	h.exec("CREATE TABLE t (v timestamptz DEFAULT now(), n int); CREATE ROLE reader LOGIN; GRANT SELECT ON t TO reader")
	late, more := h.begin("SELECT 1"), settings{"url": strings.Replace(h.url, "postgres@", "reader@", 1)}
	running := h.start(more)
	for n := 1; n < 6; n++ {
		h.exec("INSERT INTO t (n) VALUES (%d)", n)
		running.AwaitEvents(n)
	}
	_, err := late.ExecContext(h.Context(), "INSERT INTO t (n) VALUES (0)")
	require.NoError(h, err)
	require.NoError(h, late.Commit())
	requireOnce(h, running, 6, more)
}

func preparedTransaction(h *harness) {
	h.exec(plainTable)
	conn, err := h.db.Conn(h.Context())
	require.NoError(h, err)
	defer conn.Close()
	_, err = conn.ExecContext(h.Context(), "BEGIN; INSERT INTO t VALUES (0, 0)")
	require.NoError(h, err)
	h.insert(1, 3, func(n int) int { return n })
	running := h.start(nil)
	running.AwaitEvents(2)
	_, err = conn.ExecContext(h.Context(), "PREPARE TRANSACTION 'late'")
	require.NoError(h, err)
	overtake(h, running, 3, 8)
	h.exec("COMMIT PREPARED 'late'")
	requireOnce(h, running, 8, nil)
}

func withoutProcess(h *harness) {
	h.exec(plainTable + "; INSERT INTO t VALUES (1, 1); CREATE USER 'reader'@'127.0.0.1' IDENTIFIED BY 'p@/ss'; GRANT SELECT ON t TO 'reader'@'127.0.0.1'")
	more := settings{"url": strings.Replace(h.url, "root@", "reader:p%40%2Fss@", 1)}
	require.ErrorContains(h, h.probe(more), "PROCESS")
	more["await_transactions"] = false
	require.Equal(h, []int{1}, h.numbers(h.drain(more)))
}
