package sql

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// roundsTable holds the number of each writer's last committed round. A writer is one sink, under
// a random name, so nodes need not have distinct names or know of each other.
const (
	roundsTable = "_headgate_rounds"
	// roundsLife is how long a node may stay down after a crash and still add no duplicates.
	roundsLife = 90 * 24 * time.Hour
)

// note names a round.
type note struct {
	writer string
	round  int64
}

func (n note) bytes() []byte { return fmt.Appendf(nil, "%s/%d", n.writer, n.round) }

func parseNote(text []byte) (n note, ok bool) {
	writer, number, _ := strings.Cut(string(text), "/")
	round, err := strconv.ParseInt(number, 10, 64)
	return note{writer, round}, err == nil
}

// prepareRounds makes sure of the table of rounds, and drops the writers that are long gone.
func (s *sink) prepareRounds(ctx context.Context, conn *sql.Conn, keep note) error {
	return s.transact(ctx, conn, roundsTable, func() error {
		// "IF NOT EXISTS" would need the right to create tables even when this one exists.
		t, err := describe(ctx, conn, s.dialect, roundsTable)
		if err != nil {
			return err
		}
		if t.exists() {
			_, err = conn.ExecContext(ctx, "DELETE FROM "+roundsTable+" WHERE written_at < $1 AND writer <> $2",
				time.Now().Add(-roundsLife).Unix(), keep.writer)
		} else {
			_, err = conn.ExecContext(ctx, "CREATE TABLE "+roundsTable+" (writer text PRIMARY KEY, round bigint NOT NULL, written_at bigint NOT NULL)")
		}
		return err
	})
}

// claim records the round, and reports false if it was committed before.
func (n note) claim(ctx context.Context, conn *sql.Conn) (bool, error) {
	result, err := conn.ExecContext(ctx, "INSERT INTO "+roundsTable+" AS r (writer, round, written_at) VALUES ($1, $2, $3) "+
		"ON CONFLICT (writer) DO UPDATE SET round = excluded.round, written_at = excluded.written_at WHERE r.round < excluded.round",
		n.writer, n.round, time.Now().Unix())
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}
