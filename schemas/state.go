package schemas

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"headgate/protocol"
	"headgate/schemas/avro"
)

// state is the catalog at one revision. Once published it never changes, so readers take no lock.
type state struct {
	entries [][]byte // the entries that took effect; their number is the revision
	head    string   // the hash of the last

	schemas   map[int]*schema // every id ever given, so that none is given twice
	ids       map[string]int  // the first id of each digest
	holds     map[int]int     // how many versions have each id; a permanent deletion lowers it
	lastID    int             // the highest id below firstDraftID
	subjects  map[string]*history
	settings  map[settingKey]string
	ingestors map[string]*protocol.IngestorSpec
}

type settingKey struct {
	setting Setting
	subject string
}

// schema is an id's source, parsed when it is first needed.
type schema struct {
	source
	id    int
	parse func() (*avro.Schema, error)
	alone func() ([]*Version, error) // the candidates of a request that names the id
}

// history is a subject's versions, in order.
type history struct {
	versions []*version
	// The candidates for conversion, under a level that does not check forwards and one that does.
	backward, forward func() ([]*Version, error)
}

type version struct {
	*schema
	ref     protocol.SchemaRef
	deleted bool
	pinned  func() ([]*Version, error)
}

func newState() *state {
	return &state{
		schemas: map[int]*schema{}, ids: map[string]int{}, holds: map[int]int{},
		subjects: map[string]*history{}, settings: map[settingKey]string{},
		ingestors: map[string]*protocol.IngestorSpec{},
	}
}

// clone returns a state that may be changed until it is published.
func (s *state) clone() *state {
	return &state{
		entries: slices.Clip(s.entries), head: s.head, lastID: s.lastID,
		schemas: maps.Clone(s.schemas), ids: maps.Clone(s.ids), holds: maps.Clone(s.holds),
		subjects: maps.Clone(s.subjects), settings: maps.Clone(s.settings), ingestors: maps.Clone(s.ingestors),
	}
}

// advance makes the next revision.
func (s *state) advance(c *command, entry []byte) error {
	s.entries, s.head = append(s.entries, entry), hash(entry)
	if err := s.apply(c); err != nil {
		return fmt.Errorf("revision %d of the catalog cannot be applied: %w", len(s.entries), err)
	}
	return nil
}

func (s *state) apply(c *command) error {
	switch {
	case c.Op == opRegister:
		return s.register(c)
	case c.Op == opDelete:
		s.delete(c)
	case c.Op == opSet && c.Value == "":
		delete(s.settings, settingKey{c.Setting, c.Subject})
	case c.Op == opSet:
		s.settings[settingKey{c.Setting, c.Subject}] = c.Value
	case c.Op == opPutIngestor && c.Ingestor != nil:
		s.ingestors[c.Ingestor.Name] = c.Ingestor
	case c.Op == opDeleteIngestor:
		delete(s.ingestors, c.Value)
	default:
		return fmt.Errorf("its operation %.40q is unknown: upgrade this node", c.Op)
	}
	return nil
}

func (s *state) register(c *command) error {
	if s.schemas[c.ID] == nil {
		if err := s.define(c.ID, c.Schema); err != nil {
			return err
		}
	}
	s.holds[c.ID]++
	if c.Version == 0 {
		return nil
	}
	v := &version{schema: s.schemas[c.ID], ref: protocol.SchemaRef{Subject: c.Subject, Version: c.Version, ID: c.ID}}
	v.pinned = onlyCandidate(v.ref, v.parse)
	versions := s.versions(c.Subject, true)
	at, _ := slices.BinarySearchFunc(versions, c.Version, func(v *version, n int) int { return cmp.Compare(v.ref.Version, n) })
	s.setVersions(c.Subject, slices.Insert(versions, at, v))
	return nil
}

func (s *state) define(id int, src *source) error {
	if src == nil {
		return fmt.Errorf("id %d has no schema", id)
	}
	references := make([]*schema, len(src.ReferenceIDs))
	for i, ref := range src.ReferenceIDs {
		if references[i] = s.schemas[ref]; references[i] == nil {
			return fmt.Errorf("id %d refers to the unknown id %d", id, ref)
		}
	}
	sc := &schema{source: *src, id: id}
	sc.parse = sync.OnceValues(func() (*avro.Schema, error) { return parseWith(src.Text, references) })
	sc.alone = onlyCandidate(protocol.SchemaRef{ID: id}, sc.parse)
	s.schemas[id] = sc
	if s.ids[src.Digest] == 0 {
		s.ids[src.Digest] = id
	}
	if id < firstDraftID {
		s.lastID = max(s.lastID, id)
	}
	return nil
}

func parseWith(text string, references []*schema) (*avro.Schema, error) {
	parsed := make([]*avro.Schema, len(references))
	for i, ref := range references {
		var err error
		if parsed[i], err = ref.parse(); err != nil {
			return nil, err
		}
	}
	return invalid(avro.Parse(text, parsed...))
}

func (s *state) delete(c *command) {
	var kept []*version
	for _, v := range s.versions(c.Subject, true) {
		if _, named := slices.BinarySearch(c.Versions, v.ref.Version); !named {
			kept = append(kept, v)
		} else if c.Permanent {
			s.holds[v.id]--
		} else {
			hidden := *v
			hidden.deleted = true
			kept = append(kept, &hidden)
		}
	}
	s.setVersions(c.Subject, kept)
	if !c.Permanent && len(s.versions(c.Subject, false)) == 0 {
		delete(s.settings, settingKey{Compatibility, c.Subject})
		delete(s.settings, settingKey{Mode, c.Subject})
	}
}

func (s *state) setVersions(subject string, versions []*version) {
	if len(versions) == 0 {
		delete(s.subjects, subject)
		return
	}
	candidates := func(forward bool) func() ([]*Version, error) {
		return sync.OnceValues(func() ([]*Version, error) {
			var recent []*Version
			for _, v := range slices.Backward(versions) {
				if !v.deleted && len(recent) < maxCandidates {
					pinned, err := v.pinned()
					if err != nil {
						return nil, err
					}
					recent = append(recent, pinned[0])
				}
			}
			if recent == nil {
				return nil, NoSubject(subject)
			}
			return keepCompatible(recent, forward), nil
		})
	}
	s.subjects[subject] = &history{versions, candidates(false), candidates(true)}
}

// versions returns a new list of a subject's versions, oldest first.
func (s *state) versions(subject string, deleted bool) []*version {
	h := s.subjects[subject]
	if h == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(h.versions), func(v *version) bool { return v.deleted && !deleted })
}

// version finds a version by its number, or the latest.
func (s *state) version(subject string, number int, deleted bool) (*version, error) {
	exists := false
	if h := s.subjects[subject]; h != nil {
		for _, v := range slices.Backward(h.versions) {
			if v.deleted && !deleted {
				continue
			}
			if number == Latest || number == v.ref.Version {
				return v, nil
			}
			exists = true
		}
	}
	if exists {
		return nil, noVersion(subject, number)
	}
	return nil, NoSubject(subject)
}

// holding returns the newest version of a subject whose schema has a digest, or nil.
func (s *state) holding(subject, digest string, deleted bool) *version {
	for _, v := range slices.Backward(s.versions(subject, deleted)) {
		if v.Digest == digest {
			return v
		}
	}
	return nil
}

// all returns the versions that keep accepts, by subject and then by number.
func (s *state) all(deleted bool, keep func(*version) bool) []*version {
	var found []*version
	for _, h := range s.subjects {
		for _, v := range h.versions {
			if (deleted || !v.deleted) && keep(v) {
				found = append(found, v)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *version) int { return cmp.Compare(a.ref.Subject, b.ref.Subject) })
	return found
}

// referrers returns the live versions that refer to any of a subject's numbered versions.
func (s *state) referrers(subject string, numbers ...int) []*version {
	return s.all(false, func(v *version) bool {
		return slices.ContainsFunc(v.References, func(r Reference) bool {
			return r.Subject == subject && slices.Contains(numbers, r.Version)
		})
	})
}

// setting returns the value that is in force for a subject.
func (s *state) setting(setting Setting, subject string) string {
	global := s.settings[settingKey{setting, ""}]
	if global == modeReadOnlyOverride {
		return global
	}
	return cmp.Or(s.settings[settingKey{setting, subject}], global, settingValues[setting][0])
}

func (v *version) entry() Entry { return Entry{v.ref, v.Definition} }

func numbers(versions []*version) []int {
	list := make([]int, len(versions))
	for i, v := range versions {
		list[i] = v.ref.Version
	}
	return list
}
