package schemas

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"headgate/protocol"
)

// writeTimeout bounds one change, with its retries after losing to other nodes.
const writeTimeout = 20 * time.Second

// LocalLog is a node's own copy of the catalog.
type LocalLog interface {
	// Load returns every entry, in order.
	Load() ([][]byte, error)
	// Append adds entries, all or none, and returns once they are synced.
	Append(entries ...[]byte) error
}

// Catalog holds schemas, their settings and the ingestors registered at run time. It is an
// ordered log of commands, which every node applies by compare-and-set, so nodes agree without a
// leader. Reads come from memory and go on while the shared log is out of reach; changes do not.
type Catalog struct {
	local  LocalLog
	shared Log // nil for a node on its own
	log    *slog.Logger

	agreed  atomic.Pointer[state] // what the log says
	view    atomic.Pointer[state] // what readers see: agreed, and the drafts
	writing chan struct{}         // held from a change's plan until its fate is known

	mu        sync.Mutex // held while the local copy grows and a state is published
	drafts    []*command
	listeners []func([]protocol.IngestorSpec)

	session   atomic.Pointer[session]
	confirmed atomic.Bool
	fatal     chan error
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// OpenCatalog loads the local copy and compares it with the shared log, which is nil without
// Kafka. It fails if the two disagree. If the shared log is out of reach it opens all the same,
// and compares them when it can: see [Catalog.Confirmed] and [Catalog.Err].
func OpenCatalog(ctx context.Context, local LocalLog, shared Log, log *slog.Logger) (*Catalog, error) {
	c := &Catalog{local: local, shared: shared, log: log, writing: make(chan struct{}, 1), fatal: make(chan error, 1)}
	if err := c.load(); err != nil {
		return nil, fmt.Errorf("reading the catalog in the data directory: %w", err)
	}
	var background context.Context
	background, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if shared == nil {
		c.confirmed.Store(true)
		err = c.change(ctx, nil)
	} else {
		err = c.startFollowing(ctx, background)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Catalog) load() error {
	entries, err := c.local.Load()
	if err != nil {
		return err
	}
	s := newState()
	for i, entry := range entries {
		cmd, err := decodeCommand(entry)
		switch {
		case err != nil:
			return err
		case cmd != nil && cmd.Op == opDraft && cmd.Schema != nil:
			c.drafts = append(c.drafts, cmd)
		case cmd != nil && cmd.Op == opSettled:
			c.drafts = nil
		case cmd == nil || cmd.After != s.head:
			return fmt.Errorf("entry %d is damaged or out of place: restore the data directory from a backup, or start with an empty one to copy the catalog from Kafka", i+1)
		default:
			if err := s.advance(cmd, bytes.Clone(entry)); err != nil {
				return err
			}
		}
	}
	return c.publish(s, c.drafts)
}

// Close stops following the shared log, and closes it.
func (c *Catalog) Close() {
	c.stop()
	c.running.Wait()
}

// Err delivers the reason why the server must stop, if the shared log proves to disagree with the
// local copy after the catalog has opened.
func (c *Catalog) Err() <-chan error { return c.fatal }

// Confirmed returns nil once the ids that this node uses are known to mean the same in the shared
// log. Until then, records that carry them must stay out of the cluster that holds the log.
func (c *Catalog) Confirmed() error {
	if c.confirmed.Load() {
		return nil
	}
	if err := c.session.Load().outage(); err != nil {
		return err
	}
	return Errorf(Unavailable, "the catalog is still being written to %s", c.shared)
}

// commit applies entries that follow the agreed state.
func (c *Catalog) commit(entries ...[]byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := c.agreed.Load().clone()
	for _, entry := range entries {
		cmd, err := decodeCommand(entry)
		if err == nil {
			err = next.advance(cmd, entry)
		}
		if err != nil {
			return &disagreement{err}
		}
	}
	return c.publish(next, c.drafts, entries...)
}

// publish syncs entries to the local copy, and then makes the state and drafts that they lead to
// visible. If it fails, nothing has changed. The caller holds mu.
func (c *Catalog) publish(next *state, drafts []*command, entries ...[]byte) error {
	view, err := next.withDrafts(drafts)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		if err := c.local.Append(entries...); err != nil {
			return Errorf(Unavailable, "writing the catalog to the data directory: %v", err)
		}
	}
	c.drafts = drafts
	previous := c.agreed.Load()
	c.view.Store(view)
	c.agreed.Store(next)
	if previous != nil && !maps.Equal(previous.ingestors, next.ingestors) {
		for _, listener := range c.listeners {
			listener(c.Ingestors())
		}
	}
	return nil
}

// plan decides on a command for the given state. A nil command means that nothing need change.
type plan func(*state) (*command, error)

// change settles any drafts and then carries out a plan, if there is one.
func (c *Catalog) change(ctx context.Context, p plan) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	unlock, err := c.lockWriting(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := c.settle(ctx); err != nil || p == nil {
		return err
	}
	return c.write(ctx, p)
}

func (c *Catalog) lockWriting(ctx context.Context) (unlock func(), err error) {
	select {
	case c.writing <- struct{}{}:
		return func() { <-c.writing }, nil
	case <-ctx.Done():
		return nil, Errorf(Unavailable, "the catalog was busy with other changes until the time ran out")
	}
}

// write plans against the newest revision, and again whenever another node's command gets in first.
func (c *Catalog) write(ctx context.Context, p plan) error {
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	for {
		base := c.agreed.Load()
		cmd, err := p(base)
		if cmd == nil || err != nil {
			return err
		}
		entry, err := cmd.encodeAfter(base)
		if err != nil {
			return err
		}
		if c.shared == nil {
			return c.commit(entry)
		}
		s := c.session.Load()
		if err := s.outage(); err != nil {
			return err
		}
		if err := s.append(ctx, entry); err != nil {
			return Errorf(Unavailable, "%v; the change may still take effect, and is safe to repeat", err)
		}
		entries := c.agreed.Load().entries
		if len(entries) == len(base.entries) {
			s.end(errors.New("it did not give back an entry that it had taken"))
			return s.outage()
		}
		if bytes.Equal(entries[len(base.entries)], entry) {
			return nil
		}
	}
}

// catchUp returns once all that was in the shared log when it was called has been applied.
func (c *Catalog) catchUp(ctx context.Context) error {
	if c.shared == nil {
		return nil
	}
	return c.session.Load().catchUp(ctx)
}

// Ingestors returns the ingestors registered at run time, by name.
func (c *Catalog) Ingestors() []protocol.IngestorSpec {
	byName := c.agreed.Load().ingestors
	specs := make([]protocol.IngestorSpec, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		specs = append(specs, *byName[name])
	}
	return specs
}

// OnIngestors calls listener now and after each change of the ingestors, on any node. Calls do
// not overlap, and one for this node's own change ends before that change returns. The listener
// must not use the catalog or its registry.
func (c *Catalog) OnIngestors(listener func([]protocol.IngestorSpec)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
	listener(c.Ingestors())
}

// PutIngestor stores a spec, which the caller has checked, in place of any with its name.
func (c *Catalog) PutIngestor(ctx context.Context, spec protocol.IngestorSpec) (created bool, err error) {
	err = c.change(ctx, func(s *state) (*command, error) {
		created = s.ingestors[spec.Name] == nil
		return &command{Op: opPutIngestor, Ingestor: &spec}, nil
	})
	if e, ok := errors.AsType[*Error](err); ok && e.Number != Unavailable {
		err = protocol.Problemf(protocol.CodeInvalidSpec, "%v", err)
	}
	return created && err == nil, err
}

// DeleteIngestor removes a spec. An unknown name is a [protocol.CodeNotFound] problem.
func (c *Catalog) DeleteIngestor(ctx context.Context, name string) error {
	return c.change(ctx, func(s *state) (*command, error) {
		if s.ingestors[name] == nil {
			return nil, protocol.Problemf(protocol.CodeNotFound, "no ingestor named %.64q is registered", name)
		}
		return &command{Op: opDeleteIngestor, Value: name}, nil
	})
}
