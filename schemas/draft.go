package schemas

import (
	"context"
	"fmt"
	"slices"
	"strconv"
)

// A draft is a schema file registered while the shared log is out of reach, so that a server can
// start and journal records in an outage. The next free id is unknown then, so a draft's id comes
// from its digest, in a range that counting does not reach: nodes that start apart with the same
// files choose the same ids, and with different files different ones. When the log is back, each
// draft is settled: its id is entered in the log, beside any other id that the schema has there.
const firstDraftID = 1 << 30

// draft registers a schema on this node alone, until it can be settled.
func (c *Catalog) draft(ctx context.Context, subject, text string) error {
	unlock, err := c.lockWriting(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.view.Load()
	p, err := view.propose(Definition{Text: text})
	if err != nil || view.holding(subject, p.Digest, false) != nil {
		return err
	}
	if err := view.admit(subject, p); err != nil {
		return err
	}
	id := view.ids[p.Digest]
	if id == 0 {
		bits, err := strconv.ParseUint(p.Digest[:8], 16, 32)
		if err != nil {
			return err
		}
		id = firstDraftID + int(bits%firstDraftID)
	}
	d := &command{Op: opDraft, Subject: subject, ID: id, Schema: &p.source}
	entry, err := d.encode()
	if err != nil {
		return err
	}
	return c.publish(c.agreed.Load(), append(c.drafts, d), entry)
}

func (c *Catalog) pendingDrafts() []*command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.drafts)
}

// settle enters the drafts in the log. The caller holds the writing lock. After a crash part way,
// those already entered plan to nothing.
func (c *Catalog) settle(ctx context.Context) error {
	drafts := c.pendingDrafts()
	if len(drafts) == 0 {
		return nil
	}
	for _, d := range drafts {
		if err := c.write(ctx, func(s *state) (*command, error) { return s.planSettle(d) }); err != nil {
			return err
		}
		if c.agreed.Load().holding(d.Subject, d.Schema.Digest, false) == nil {
			c.log.Error("the shared catalog does not accept a schema file as the subject's next version: records already taken keep their id and stay readable, "+
				"and new ones are checked against the catalog's version", "subject", d.Subject, "id", d.ID)
		}
	}
	entry, err := command{Op: opSettled}.encode()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.publish(c.agreed.Load(), nil, entry)
}

// planSettle returns the command that makes a draft's id stand for its schema, as the subject's
// next version if it is new and compatible.
func (s *state) planSettle(d *command) (*command, error) {
	if old := s.schemas[d.ID]; old != nil && old.Digest != d.Schema.Digest {
		return nil, &disagreement{fmt.Errorf("the schema of subject %q took the id %d while the catalog was out of reach, and there that id stands for another schema: "+
			"set catalog.topic to an unused name to deliver this node's journal, then start with an empty data directory", d.Subject, d.ID)}
	}
	if s.holding(d.Subject, d.Schema.Digest, false) == nil {
		if p, err := s.propose(d.Schema.Definition); err == nil && s.admit(d.Subject, p) == nil {
			return s.registration(d.Subject, s.nextVersion(d.Subject), d.ID, *d.Schema), nil
		}
	}
	if s.holds[d.ID] > 0 {
		return nil, nil
	}
	return s.registration(d.Subject, 0, d.ID, *d.Schema), nil
}

// withDrafts returns the state as it would be with the drafts settled.
func (s *state) withDrafts(drafts []*command) (*state, error) {
	if len(drafts) == 0 {
		return s, nil
	}
	s = s.clone()
	for _, d := range drafts {
		c, err := s.planSettle(d)
		if c != nil {
			err = s.apply(c)
		}
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}
