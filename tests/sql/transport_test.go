package sql_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite" // the driver called "sqlite"

	"headgate/tests/history"
	"headgate/tests/rig"
)

func TestPostgres(t *testing.T) {
	postgres := rig.Postgres(t)
	t.Run("kills add no duplicates", func(t *testing.T) {
		url, db := postgres.Create(t)
		killedUnderLoad(t, url, db, func() {
			postgres.Crash()
			postgres.Start(t)
		})
	})
	t.Run("data events keep a table in step", func(t *testing.T) { dataEvents(t, postgres) })
	t.Run("a table is mirrored through kills", func(t *testing.T) { mirror(t, rig.MariaDB(t), postgres) })
}

func TestKillsAddNoDuplicatesToSQLite(t *testing.T) {
	file := filepath.Join(t.TempDir(), "events.db")
	db, err := sql.Open("sqlite", "file:"+file+"?mode=rw&_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	defer db.Close()
	killedUnderLoad(t, "sqlite:"+file, db, func() {})
}

// killedUnderLoad sends rows that have no key, so that the table shows every repeat.
func killedUnderLoad(t *testing.T, url string, db *sql.DB, crashDatabase func()) {
	server := rig.Serve(t, fmt.Sprintf(`
transports: {db: {kind: sql, url: %q}}
ingestors: [{name: events, format: json, transport: db}]`, url))

	var (
		sent    history.History
		senders sync.WaitGroup
		stop    = make(chan struct{})
	)
	finish := sync.OnceFunc(func() {
		close(stop)
		senders.Wait()
	})
	defer finish()
	for _, ack := range []string{"persisted", "replicated"} {
		senders.Go(func() {
			for {
				select {
				case <-stop:
					return
				default:
					sendBatch(t, &sent, server.URL+"/v1/ingest/events?ack="+ack)
				}
			}
		})
	}
	for round := range 6 {
		awaitRows(t, db, "events", sent.Counts().Acked+100)
		if round == 3 {
			crashDatabase()
		} else {
			server.Restart()
		}
	}
	finish()

	// A destination keeps its order, so all before this is delivered once this is.
	last := sent.Send("")
	post(t, server.URL+"/v1/ingest/events?timeout=2m", fmt.Sprintf(`{"n": %d}`, last.ID(0)), http.StatusOK)
	last.Ack()
	held, err := column[history.ID](t, db, "SELECT n FROM events")
	require.NoError(t, err)
	require.NoError(t, sent.Check(held, history.ExactlyOnce))
}

func sendBatch(t *testing.T, sent *history.History, url string) {
	const size = 20
	var body strings.Builder
	batch := sent.Send(make([]string, size)...)
	for i := range size {
		fmt.Fprintf(&body, `{"n": %d}`, batch.ID(i))
	}
	switch status, _ := rig.Call(t.Context(), http.MethodPost, url, body.String()); status {
	case http.StatusOK:
		batch.Ack()
	case http.StatusServiceUnavailable:
		batch.Refuse()
	}
}

func dataEvents(t *testing.T, postgres *rig.Database) {
	url, db := postgres.Create(t)
	server := rig.Serve(t, fmt.Sprintf(`
transports: {db: {kind: sql, url: %q}}
ingestors: [{name: cars, transport: db}]`, url))
	post(t, server.URL+"/registry/subjects/cars-value/versions", fmt.Sprintf(`{"schema": %q}`, `{"type": "record", "name": "Car", "fields": [
		{"name": "id", "type": "long"}, {"name": "color", "type": "string"},
		{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}}]}`), http.StatusOK)

	ingest := server.URL + "/v1/ingest/cars?envelope=data-event"
	post(t, ingest, `{"type": "add", "data": {"id": 1, "color": "red", "price": 123456789012345678.91}}
		{"id": 2, "color": "blue", "price": 5}
		{"type": "update", "data": {"id": 1, "color": "green"}}
		{"type": "delete", "id": 2}`, http.StatusOK)
	execute(t, db, "ALTER TABLE cars ADD CONSTRAINT not_free CHECK (price > 0)")
	reply := post(t, ingest, `{"id": 3, "color": "grey", "price": 0} {"id": 4, "color": "grey", "price": 1}`, http.StatusBadGateway)
	require.Contains(t, reply, "not_free")

	requireCars := func(want ...string) {
		got, err := column[string](t, db, "SELECT concat_ws(' ', id, color, price) FROM cars ORDER BY id")
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	requireCars("1 green 123456789012345678.91", "4 grey 1.00")

	execute(t, db, "ALTER TABLE cars DROP CONSTRAINT not_free")
	post(t, server.URL+"/v1/dead-letters/replay?stream=cars", "", http.StatusOK)
	awaitRows(t, db, "cars", 3)
	requireCars("1 green 123456789012345678.91", "3 grey 0.00", "4 grey 1.00")
}

func TestTheWebhookExample(t *testing.T) {
	dir, port := filepath.Join(rig.Root(t), "examples", "webhook"), strconv.Itoa(rig.FreePort(t))
	config, err := os.ReadFile(filepath.Join(dir, "headgate.yaml"))
	require.NoError(t, err)
	server := rig.Serve(t, strings.ReplaceAll(string(config), ":9000", ":"+port))
	orders := server.URL + "/v1/ingest/orders"
	post(t, orders, `{"id": 1, "total": 9.5}`, http.StatusServiceUnavailable)

	service := rig.Start(t, exec.CommandContext(t.Context(), rig.Tool(t, "python3"), filepath.Join(dir, "service.py"), port))
	await(t, "the service", func() bool {
		status, _ := rig.Call(t.Context(), http.MethodPost, orders, `{"id": 1, "total": 9.5}`)
		return status == http.StatusOK
	})
	require.Contains(t, service.Log(), `add 1 {"id": 1, "total": 9.5}`)
	require.Contains(t, post(t, orders, `[{"id": 2, "total": 1}, {"id": 3, "total": 0}]`, http.StatusUnprocessableEntity), "must be more than 0")
	require.NotContains(t, service.Log(), "add 2")
}
