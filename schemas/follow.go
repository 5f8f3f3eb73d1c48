package schemas

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"headgate/internal/pause"
	"headgate/protocol"
)

const (
	// startWait is how long a start waits for a shared log that neither answers nor refuses.
	startWait     = 8 * time.Second
	retryInterval = 250 * time.Millisecond
)

// Log is the log that nodes share. Its entries are numbered from 0, and none is ever removed. Its
// calls give up by themselves when it does not answer. A [protocol.CodeConflict] problem says that
// it is unfit to hold a catalog, and any other error that it is out of reach for now.
type Log interface {
	// Open connects, creating the log if need be. After an error from any call, the log is closed
	// and opened again. Calls that are under way meanwhile may fail.
	Open(ctx context.Context) error
	Close()
	// Read returns all entries from a number on, without waiting for more.
	Read(ctx context.Context, from int64) ([][]byte, error)
	// Wait returns when the entry with a number may exist, or after a few seconds.
	Wait(ctx context.Context, number int64) error
	// Append adds an entry durably. After an error, the entry may or may not appear.
	Append(ctx context.Context, entry []byte) error
	// String names the log in messages.
	String() string
}

// disagreement is an error after which the node cannot go on with this shared log.
type disagreement struct{ error }

// session is one reading of the shared log, from its first entry until something fails. Each
// session compares the whole log with the local copy, as it may have been replaced in between.
type session struct {
	catalog *Catalog
	ctx     context.Context
	end     context.CancelCauseFunc

	turn     chan struct{} // held by the one read in flight, and guards revision and head
	reads    atomic.Int64  // how many have begun
	next     atomic.Int64  // the number of the first entry not yet read
	revision int
	head     string
}

func (c *Catalog) newSession(ctx context.Context) *session {
	s := &session{catalog: c, turn: make(chan struct{}, 1)}
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

// startFollowing returns when the first session is up or has failed, or after startWait.
func (c *Catalog) startFollowing(ctx, background context.Context) error {
	none := c.newSession(background)
	none.end(errors.New("it has not answered yet"))
	c.session.Store(none)

	tried := make(chan struct{})
	c.running.Go(func() { c.follow(background, sync.OnceFunc(func() { close(tried) })) })
	select {
	case <-tried:
	case <-time.After(startWait):
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-c.fatal:
		return err
	default:
		return nil
	}
}

// follow runs one session after another, until ctx ends or the logs disagree.
func (c *Catalog) follow(ctx context.Context, tried func()) {
	defer tried()
	down := false
	for {
		s := c.newSession(ctx)
		s.end(s.run(func() {
			if down {
				c.log.Info("the catalog is in reach again", "log", c.shared.String())
			}
			down = false
			tried()
		}))
		s.turn <- struct{}{} // wait for a read in flight, and let no other begin
		c.shared.Close()
		c.session.Store(s)
		if ctx.Err() != nil {
			return
		}
		err := context.Cause(s.ctx)
		if c.isFatal(err) {
			c.fatal <- err
			return
		}
		if !down {
			c.log.Warn("the catalog is out of reach: known schemas keep working, and changes are refused", "log", c.shared.String(), "error", err)
		}
		down = true
		tried()
		if pause.For(ctx, retryInterval) != nil {
			return
		}
	}
}

// isFatal reports whether err must stop the server. An unfit log stops only a node that has not
// confirmed its ids: one that has is still right about them, and goes on taking requests.
func (c *Catalog) isFatal(err error) bool {
	if _, ok := errors.AsType[*disagreement](err); ok {
		return true
	}
	return !c.confirmed.Load() && protocol.AsProblem(err, "").Code == protocol.CodeConflict
}

// run brings the two logs level, calls up, and then applies entries as they come.
func (s *session) run(up func()) error {
	c := s.catalog
	if err := c.shared.Open(s.ctx); err != nil {
		return err
	}
	if err := s.read(); err != nil {
		return err
	}
	if err := s.upload(); err != nil {
		return err
	}
	c.session.Store(s)
	for {
		if len(c.pendingDrafts()) > 0 {
			if err := c.change(s.ctx, nil); err != nil {
				return err
			}
		}
		c.confirmed.Store(true)
		up()
		if err := c.shared.Wait(s.ctx, s.next.Load()); err != nil {
			return err
		}
		if err := s.catchUp(s.ctx); err != nil {
			return err
		}
	}
}

// upload appends what only the local copy has: a catalog that began without Kafka, or one whose
// topic was lost. If another node uploads the same entries, the repeats are ignored.
func (s *session) upload() error {
	c := s.catalog
	entries := c.agreed.Load().entries
	if s.revision == len(entries) {
		return nil
	}
	c.log.Info("copying the catalog from the data directory", "log", c.shared.String(), "has", s.revision, "revisions", len(entries))
	for _, entry := range entries[s.revision:] {
		if err := c.shared.Append(s.ctx, entry); err != nil {
			return err
		}
	}
	if err := s.read(); err != nil {
		return err
	}
	if s.revision < len(entries) {
		return errors.New("it did not give back the entries that it had taken")
	}
	return nil
}

// read takes in the entries that are new to this session.
func (s *session) read() error {
	c := s.catalog
	from := s.next.Load()
	entries, err := c.shared.Read(s.ctx, from)
	if err != nil {
		return err
	}
	known := c.agreed.Load().entries
	var news [][]byte
	for i, entry := range entries {
		cmd, err := decodeCommand(entry)
		switch number := from + int64(i); {
		case err != nil:
			return &disagreement{err}
		case number == 0 && (cmd == nil || cmd.After != ""):
			return &disagreement{fmt.Errorf("%s does not begin with the first entry of a catalog: if it holds other data, set catalog.topic to an unused name; "+
				"if it is a damaged catalog, delete it and start the node with the newest copy first, which fills it again", c.shared)}
		case cmd == nil:
			c.log.Warn("ignoring an entry that is not the catalog's", "log", c.shared.String(), "offset", number)
			continue
		case cmd.After != s.head:
			continue
		case s.revision >= len(known):
			news = append(news, entry)
		case !bytes.Equal(entry, known[s.revision]):
			return s.mismatch(known[s.revision], entry)
		}
		s.revision, s.head = s.revision+1, hash(entry)
	}
	if news != nil {
		if err := c.commit(news...); err != nil {
			return err
		}
	}
	s.next.Add(int64(len(entries)))
	return nil
}

func (s *session) mismatch(ours, theirs []byte) error {
	cause := fmt.Sprintf("the data directory belongs to catalog %.12s, but %s holds catalog %.12s", hash(ours), s.catalog.shared, hash(theirs))
	if s.revision > 0 {
		cause = fmt.Sprintf("the catalog in the data directory and the one in %s differ from revision %d on", s.catalog.shared, s.revision+1)
	}
	return &disagreement{fmt.Errorf("%s, so one schema id could mean two things. Check that this is the right Kafka cluster. "+
		"To join its catalog, start with an empty data directory (`headgate drain` the old one first, where it belongs); "+
		"to keep this node's catalog apart, set catalog.topic to an unused name", cause)}
}

// catchUp waits for a read that begins after the call. Callers that arrive together share one.
func (s *session) catchUp(ctx context.Context) error {
	before := s.reads.Load()
	if err := s.outage(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
	case <-s.ctx.Done():
		return s.outage()
	case <-ctx.Done():
		return s.late()
	}
	if s.reads.Load() > before || s.ctx.Err() != nil {
		<-s.turn
		return s.outage()
	}
	s.reads.Add(1)
	done := make(chan struct{})
	go func() { // the read outlives a caller that gives up, since others may be counting on it
		if err := s.read(); err != nil {
			s.end(err)
		}
		<-s.turn
		close(done)
	}()
	select {
	case <-done:
		return s.outage()
	case <-ctx.Done():
		return s.late()
	}
}

// append adds an entry, and reads up to it.
func (s *session) append(ctx context.Context, entry []byte) error {
	if err := s.catalog.shared.Append(ctx, entry); err != nil {
		if ctx.Err() != nil {
			return s.late()
		}
		s.end(err)
	}
	return s.catchUp(ctx)
}

// outage returns why the session has ended, or nil.
func (s *session) outage() error {
	if s.ctx.Err() == nil {
		return nil
	}
	return Errorf(Unavailable, "the catalog in %s is out of reach: %v", s.catalog.shared, context.Cause(s.ctx))
}

func (s *session) late() error {
	return Errorf(Unavailable, "the catalog in %s did not answer in time", s.catalog.shared)
}
