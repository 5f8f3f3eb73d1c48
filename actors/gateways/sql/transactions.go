package sql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"headgate/internal/sqlconn"
)

// innoDBCacheLife is a little longer than InnoDB's list of transactions must go unread before it
// is renewed.
const innoDBCacheLife = 150 * time.Millisecond

// openTransactions names the others' transactions, with true for those that are prepared for a
// two-phase commit. If the list is not fresh, it must be asked for again later.
func (s *source) openTransactions(ctx context.Context) (open map[string]bool, fresh bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.Timeout))
	defer cancel()
	open = map[string]bool{}
	switch {
	case !s.AwaitTransactions || s.db.Dialect == sqlconn.SQLite: // SQLite has one writer at a time
		return open, true, nil
	case s.db.Dialect == sqlconn.Postgres:
		fresh, err = true, s.openInPostgres(ctx, open)
	case time.Since(s.listedAt) >= innoDBCacheLife:
		fresh, err = s.openInMySQL(ctx, open)
		s.listedAt = time.Now()
	}
	if err != nil {
		err = fmt.Errorf("cannot list open transactions, which keeps late commits from being missed "+
			"(await_transactions: false relies on grace alone): %w", err)
	}
	return open, fresh, err
}

// openInPostgres reads virtual transaction ids, which any user may see. A transaction has one from
// its start, when now() is fixed; it gets a real id only at its first write.
func (s *source) openInPostgres(ctx context.Context, open map[string]bool) error {
	var standby bool
	if err := s.db.QueryRowContext(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); err != nil {
		return err
	}
	if standby {
		return errors.New("the server is a standby, which does not know those of its primary")
	}
	return s.each(ctx, &query{text: `
		SELECT l.virtualxid, false FROM pg_locks l LEFT JOIN pg_stat_activity a USING (pid)
		WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND l.pid <> pg_backend_pid()
			AND (a.pid IS NULL OR a.datname = current_database() AND a.usesysid IS NOT NULL)
		UNION ALL SELECT transaction::text, true FROM pg_prepared_xacts WHERE database = current_database()`,
	}, func(row []any) bool {
		open[fmt.Sprint(row[0])] = row[1] == true
		return true
	})
}

// openInMySQL reads a cache that stays stale for as long as someone keeps reading it. The list is
// fresh if it shows this very query.
func (s *source) openInMySQL(ctx context.Context, open map[string]bool) (fresh bool, err error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
		return false, err
	}
	defer func() {
		_, ended := conn.ExecContext(ctx, "COMMIT")
		err = errors.Join(err, ended)
	}()
	rows, err := conn.QueryContext(ctx, fmt.Sprintf(`SELECT locate('%s', trx_query) > 0, trx_mysql_thread_id = connection_id(),
		trx_mysql_thread_id = 0, concat(trx_mysql_thread_id, ' ', trx_started) FROM information_schema.innodb_trx`, rand.Text()))
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			current       sql.NullBool
			own, detached bool
			name          string
		)
		if err := rows.Scan(&current, &own, &detached, &name); err != nil {
			return false, err
		}
		if own {
			fresh = current.Bool
		} else {
			open[name] = detached
		}
	}
	return fresh, rows.Err()
}
