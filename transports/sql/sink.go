package sql

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"headgate/protocol"
)

const (
	roundRecords    = 5000
	rollbackTimeout = 2 * time.Second
)

// errRefused rolls a round back once the records at fault have their results.
var errRefused = errors.New("some records were refused")

// sink writes all of a round or none of it, so one note answers for every record.
type sink struct {
	*transport
	name    string
	writer  string
	planned int64
	unsent  bool // the round last planned has not been sent yet
	ready   bool // the table of rounds is known to be there

	items   []item
	objects []byte // holds the items that were decoded from Avro
	batch   batch
}

func (s *sink) Plan(ctx context.Context, records []protocol.Record) (int, []byte, error) {
	if len(records) == 0 {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(s.Timeout))
		defer cancel()
		return 0, nil, s.db.PingContext(ctx)
	}
	s.planned, s.unsent = s.planned+1, true
	return min(len(records), roundRecords), note{s.writer, s.planned}.bytes(), nil
}

// progress is how far an attempt came, which decides what its failure means.
type progress uint8

const (
	inDoubt     progress = iota // an earlier attempt may have committed
	uncommitted                 // no attempt has
	committing
)

func (s *sink) Send(ctx context.Context, round *protocol.Round) error {
	n, ok := parseNote(round.Note)
	if !ok { // the note is another kind's, from before the config changed
		round.SetAll(protocol.Result{Fate: protocol.Unwritten})
		return nil
	}
	state := inDoubt
	if s.unsent && n == (note{s.writer, s.planned}) {
		state = uncommitted
	}
	s.unsent = false

	ctx, cancel := context.WithTimeout(ctx, time.Duration(s.Timeout))
	defer cancel()
	switch err := s.write(ctx, round, n, &state); {
	case err == nil:
		round.SetAll(protocol.Result{Fate: protocol.Written, Offset: -1})
	case errors.Is(err, errRefused):
		round.SetAll(protocol.Result{Fate: protocol.Unwritten})
	case state != inDoubt && s.dialect.blamesRow(err):
		round.SetAll(protocol.Result{Fate: protocol.Suspect, Err: err})
	default:
		if s.ready = false; state == uncommitted {
			round.SetAll(protocol.Result{Fate: protocol.Unwritten})
		}
		return fmt.Errorf("writing the table %q of %s: %w", s.name, cmp.Or(s.db.File, "PostgreSQL"), err)
	}
	return nil
}

func (s *sink) write(ctx context.Context, round *protocol.Round, n note, state *progress) error {
	defer s.release()
	if err := errors.Join(checkTableName(s.name), s.decode(ctx, round.Records)); err != nil {
		return err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if !s.ready {
		if err := s.prepareRounds(ctx, conn, n); err != nil {
			// A failure here is never a row's, whatever its code.
			return fmt.Errorf("preparing %s: %s", roundsTable, err.Error())
		}
		s.ready = true
	}

	var missed int64
	err = s.transact(ctx, conn, s.name, func() error {
		if fresh, err := n.claim(ctx, conn); err != nil || !fresh {
			return err
		}
		*state = uncommitted
		if err := s.fit(ctx, conn, round, s.Create); err != nil {
			return err
		}
		updated, err := s.dialect.apply(ctx, conn, &s.batch)
		if err == nil {
			*state, missed = committing, s.batch.updates-updated
		}
		return err
	})
	if err == nil && missed > 0 {
		s.log.Warn("updates found no row with their key, and changed nothing", "table", s.name, "updates", missed)
	}
	return err
}

// transact commits what do has done, unless it fails.
func (s *sink) transact(ctx context.Context, conn *sql.Conn, table string, do func() error) error {
	_, err := conn.ExecContext(ctx, s.dialect.begin(table, time.Duration(s.Timeout)))
	if err == nil {
		err = do()
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		if _, err := conn.ExecContext(ctx, "ROLLBACK"); err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
		}
	}
	return err
}

// decode turns the records' values into plain JSON, before the table is locked.
func (s *sink) decode(ctx context.Context, records []protocol.Record) (err error) {
	s.objects = s.objects[:0]
	for i := range records {
		r := item{Record: &records[i], object: records[i].Value}
		if r.layout, err = s.layoutOf(ctx, r.Record); err != nil {
			return err
		}
		if r.Op == protocol.Add && r.Format == protocol.Avro {
			start := len(s.objects)
			if s.objects, err = s.schemas.AppendJSON(ctx, s.objects, r.Value); err != nil {
				return err
			}
			r.object = s.objects[start:]
		}
		s.items = append(s.items, r)
	}
	return nil
}

// release lets go of the round's bytes.
func (s *sink) release() {
	clear(s.items)
	s.items, s.batch.values = s.items[:0], nil
}

// fit fills the batch. It reads the table's shape afresh, which another node or a person may have
// changed, and extends it if the records need that.
func (s *sink) fit(ctx context.Context, conn *sql.Conn, round *protocol.Round, mayGrow bool) error {
	t, err := describe(ctx, conn, s.dialect, s.name)
	if err != nil {
		return err
	}
	if !t.exists() && !s.Create {
		return errNoTable(s.name)
	}
	s.batch.reset(t)
	refusals := map[int]error{}
	for i, r := range s.items {
		switch err := s.batch.add(r, mayGrow); {
		case errors.Is(err, errLacking):
			for _, statement := range s.growth(t) {
				if _, err := conn.ExecContext(ctx, statement); err != nil {
					return err
				}
			}
			return s.fit(ctx, conn, round, false)
		case err != nil:
			refusals[i] = err
		}
	}
	for i, cause := range refusals {
		round.Results[i], err = protocol.Result{Fate: protocol.Poison, Err: cause}, errRefused
	}
	return err
}

func (s *sink) Close() error { return nil }
