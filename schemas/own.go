package schemas

import (
	"context"
	"slices"

	"golang.org/x/time/rate"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// own is the backend of a registry whose schemas are in the catalog.
type own struct {
	*Catalog
	refreshes *rate.Limiter
}

// query answers from the newest state that can be had. While the shared log is out of reach the
// local copy answers, except that it cannot say that something does not exist.
func query[T any](ctx context.Context, o *own, answer func(*state) (T, error)) (T, error) {
	outage := o.catchUp(ctx)
	result, err := answer(o.view.Load())
	if outage != nil && IsNotFound(err) {
		err = Errorf(Unavailable, "%v; in this node's copy, %v", outage, err)
	}
	return result, err
}

func (o *own) Subjects(ctx context.Context, deleted bool) ([]string, error) {
	return query(ctx, o, func(s *state) ([]string, error) {
		names := []string{}
		for name := range s.subjects {
			if len(s.versions(name, deleted)) > 0 {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		return names, nil
	})
}

func (o *own) Entries(ctx context.Context, deleted, latestOnly bool) ([]Entry, error) {
	return query(ctx, o, func(s *state) ([]Entry, error) {
		var entries []Entry
		versions := s.all(deleted, func(*version) bool { return true })
		for i, v := range versions {
			if !latestOnly || i+1 == len(versions) || versions[i+1].ref.Subject != v.ref.Subject {
				entries = append(entries, v.entry())
			}
		}
		return entries, nil
	})
}

func (o *own) Versions(ctx context.Context, subject string, deleted bool) ([]int, error) {
	return query(ctx, o, func(s *state) ([]int, error) {
		if versions := s.versions(subject, deleted); len(versions) > 0 {
			return numbers(versions), nil
		}
		return nil, NoSubject(subject)
	})
}

func (o *own) Version(ctx context.Context, subject string, version int, deleted bool) (Entry, error) {
	return query(ctx, o, func(s *state) (Entry, error) {
		v, err := s.version(subject, version, deleted)
		if err != nil {
			return Entry{}, err
		}
		return v.entry(), nil
	})
}

func (o *own) ByID(ctx context.Context, id int) (Definition, error) {
	return query(ctx, o, func(s *state) (Definition, error) {
		if s.holds[id] == 0 {
			return Definition{}, NoID(id)
		}
		return s.schemas[id].Definition, nil
	})
}

// Uses goes by digest, so that the id of a draft leads to the version that has its schema.
func (o *own) Uses(ctx context.Context, id int, deleted bool) ([]protocol.SchemaRef, error) {
	return query(ctx, o, func(s *state) ([]protocol.SchemaRef, error) {
		if s.holds[id] == 0 {
			return nil, NoID(id)
		}
		digest := s.schemas[id].Digest
		refs := []protocol.SchemaRef{}
		for _, v := range s.all(deleted, func(v *version) bool { return v.Digest == digest }) {
			refs = append(refs, v.ref)
		}
		return refs, nil
	})
}

func (o *own) ReferencedBy(ctx context.Context, subject string, version int) ([]int, error) {
	return query(ctx, o, func(s *state) ([]int, error) {
		target, err := s.version(subject, version, version != Latest)
		if err != nil {
			return nil, err
		}
		ids := []int{}
		for _, v := range s.referrers(subject, target.ref.Version) {
			ids = append(ids, v.id)
		}
		slices.Sort(ids)
		return slices.Compact(ids), nil
	})
}

func (o *own) Lookup(ctx context.Context, subject string, d Definition, deleted bool) (Entry, error) {
	return query(ctx, o, func(s *state) (Entry, error) {
		if _, err := s.version(subject, Latest, deleted); err != nil {
			return Entry{}, err
		}
		p, err := s.propose(d)
		if err != nil {
			return Entry{}, err
		}
		if v := s.holding(subject, p.Digest, deleted); v != nil {
			return v.entry(), nil
		}
		return Entry{}, Errorf(SchemaNotFound, "no version of subject %q has this schema", subject)
	})
}

func (o *own) Check(ctx context.Context, subject string, number int, d Definition) ([]string, error) {
	return query(ctx, o, func(s *state) ([]string, error) {
		p, err := s.propose(d)
		if err != nil {
			return nil, err
		}
		l := level(s.setting(Compatibility, subject))
		if number == AllVersions {
			return l.breaks(p.parsed, l.scope(s.versions(subject, false)))
		}
		v, err := s.version(subject, number, false)
		switch {
		case err == nil:
			return l.breaks(p.parsed, []*version{v})
		case number == Latest:
			return nil, nil
		}
		return nil, noVersion(subject, number)
	})
}

// Register needs no write, and so no shared log, for a schema that the subject already has.
func (o *own) Register(ctx context.Context, e Entry) (Entry, error) {
	outage := o.catchUp(ctx)
	result, cmd, err := o.view.Load().planRegister(e)
	switch {
	case outage != nil && (cmd != nil || err != nil && len(e.References) > 0):
		return e, outage
	case cmd == nil:
		return result, err
	}
	err = o.change(ctx, func(s *state) (cmd *command, err error) {
		result, cmd, err = s.planRegister(e)
		return cmd, err
	})
	return result, err
}

func (o *own) Delete(ctx context.Context, subject string, version int, permanent bool) ([]int, error) {
	var cmd *command
	err := o.change(ctx, func(s *state) (_ *command, err error) {
		cmd, err = s.planDelete(subject, version, permanent)
		return cmd, err
	})
	if err != nil {
		return nil, err
	}
	return cmd.Versions, nil
}

func (o *own) Get(ctx context.Context, setting Setting, subject string, inherit bool) (string, error) {
	return query(ctx, o, func(s *state) (string, error) {
		if subject == "" || inherit {
			return s.setting(setting, subject), nil
		}
		if value := s.settings[settingKey{setting, subject}]; value != "" {
			return value, nil
		}
		number := NoSubjectLevel
		if setting == Mode {
			number = NoSubjectMode
		}
		return "", Errorf(number, "subject %.300q has no %s of its own; defaultToGlobal=true gives the one in force", subject, setting)
	})
}

func (o *own) Set(ctx context.Context, setting Setting, subject, value string) error {
	return o.change(ctx, func(s *state) (*command, error) {
		return s.planSet(setting, subject, value)
	})
}

func (o *own) candidates(ctx context.Context, k key) ([]*Version, error) {
	if found, err := o.view.Load().candidates(k); err == nil {
		return found, nil
	}
	return query(ctx, o, func(s *state) ([]*Version, error) { return s.candidates(k) })
}

func (s *state) candidates(k key) ([]*Version, error) {
	switch {
	case k.id != 0 && s.holds[k.id] == 0:
		return nil, NoID(k.id)
	case k.id != 0:
		return s.schemas[k.id].alone()
	case k.version != Latest:
		v, err := s.version(k.subject, k.version, false)
		if err != nil {
			return nil, err
		}
		return v.pinned()
	}
	h := s.subjects[k.subject]
	if h == nil {
		return nil, NoSubject(k.subject)
	}
	if level(s.setting(Compatibility, k.subject)).forward() {
		return h.forward()
	}
	return h.backward()
}

// schema also finds an id that was deleted permanently, as records in the journal may carry it.
func (o *own) schema(ctx context.Context, id int) (*avro.Schema, error) {
	if sc := o.view.Load().schemas[id]; sc != nil {
		return sc.parse()
	}
	return query(ctx, o, func(s *state) (*avro.Schema, error) {
		if sc := s.schemas[id]; sc != nil {
			return sc.parse()
		}
		return nil, NoID(id)
	})
}

// has trusts the local copy, even in an outage, once it has been compared with the shared log.
func (o *own) has(_ context.Context, subject string) (bool, error) {
	unconfirmed := o.Confirmed()
	if h := o.view.Load().subjects[subject]; h != nil && slices.ContainsFunc(h.versions, func(v *version) bool { return !v.deleted }) {
		return true, nil
	}
	return false, unconfirmed
}

func (o *own) refresh(ctx context.Context, _ string) bool {
	return o.shared != nil && o.refreshes.Allow() && o.catchUp(ctx) == nil
}

func (o *own) registerLater(ctx context.Context, subject, text string) error {
	return o.draft(ctx, subject, text)
}

// close leaves the catalog to whoever opened it.
func (o *own) close() {}
