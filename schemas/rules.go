package schemas

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"headgate/schemas/avro"
)

const (
	maxSubjectBytes = 512
	maxReferences   = 100
)

const (
	modeReadWrite        = "READWRITE"
	modeImport           = "IMPORT"
	modeReadOnlyOverride = "READONLY_OVERRIDE"
)

// settingValues lists what each setting may be, starting with its default.
var settingValues = map[Setting][]string{
	Compatibility: {"BACKWARD", "BACKWARD_TRANSITIVE", "FORWARD", "FORWARD_TRANSITIVE", "FULL", "FULL_TRANSITIVE", "NONE"},
	Mode:          {modeReadWrite, "READONLY", modeReadOnlyOverride, modeImport},
}

// proposal is a schema that has been parsed and may be registered.
type proposal struct {
	source
	parsed *avro.Schema
}

func checkSubject(subject string) error {
	if subject == "" || len(subject) > maxSubjectBytes || !utf8.ValidString(subject) || strings.ContainsFunc(subject, unicode.IsControl) {
		return Errorf(InvalidSubject, "%.64q is not a valid subject: use 1 to %d bytes of text without control characters", subject, maxSubjectBytes)
	}
	return nil
}

// invalid marks the error of a parse as the schema's fault.
func invalid(parsed *avro.Schema, err error) (*avro.Schema, error) {
	if err != nil {
		return nil, Errorf(InvalidSchema, "invalid schema: %v", err)
	}
	return parsed, nil
}

// check refuses what no registry state could make acceptable.
func (d Definition) check() error {
	switch {
	case d.Type != "" && d.Type != "AVRO":
		return Errorf(InvalidSchema, "the schema's type is %.20q, and Headgate works only with AVRO", d.Type)
	case strings.TrimSpace(d.Text) == "":
		return Errorf(InvalidSchema, `the schema is empty: give its JSON text as a string in the field "schema"`)
	case len(d.Text) > avro.MaxSchemaBytes:
		return Errorf(SchemaTooLarge, "the schema has %d bytes, and the limit is %d", len(d.Text), avro.MaxSchemaBytes)
	case len(d.References) > maxReferences:
		return Errorf(InvalidSchema, "the schema has %d references, and the limit is %d", len(d.References), maxReferences)
	}
	return nil
}

// propose parses a definition with the versions that it refers to.
func (s *state) propose(d Definition) (*proposal, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	p := &proposal{source: source{Definition: Definition{Text: d.Text}}}
	var references []*schema
	var pins []string
	for _, ref := range d.References {
		v, err := s.version(ref.Subject, ref.Version, false)
		if err != nil {
			return nil, Errorf(InvalidSchema, "the reference %.300q names version %d of subject %.300q, which does not exist", ref.Name, ref.Version, ref.Subject)
		}
		ref.Version = v.ref.Version
		references = append(references, v.schema)
		p.References, p.ReferenceIDs = append(p.References, ref), append(p.ReferenceIDs, v.id)
		pins = append(pins, fmt.Sprintf("\n%q %d %s", ref.Subject, ref.Version, v.Digest))
	}
	var err error
	if p.parsed, err = parseWith(d.Text, references); err != nil {
		return nil, err
	}
	slices.Sort(pins)
	p.Digest = hash([]byte(p.parsed.Normalized() + strings.Join(pins, "")))
	return p, nil
}

// admit returns an error unless a proposal may become a subject's next version.
func (s *state) admit(subject string, p *proposal) error {
	if mode := s.setting(Mode, subject); mode != modeReadWrite {
		return Errorf(NotPermitted, "subject %q is in %s mode, and a schema gets a new id only in READWRITE mode", subject, mode)
	}
	l := level(s.setting(Compatibility, subject))
	breaks, err := l.breaks(p.parsed, l.scope(s.versions(subject, false)))
	if len(breaks) > 0 {
		return Errorf(Incompatible, "the schema is incompatible with subject %q, whose level is %s: %s", subject, l, strings.Join(breaks, "; "))
	}
	return err
}

// nextVersion counts softly deleted versions too, so that a number keeps its meaning.
func (s *state) nextVersion(subject string) int {
	if v, err := s.version(subject, Latest, true); err == nil {
		return v.ref.Version + 1
	}
	return 1
}

// registration returns the command that gives a source an id, and a version unless that is 0.
func (s *state) registration(subject string, version, id int, src source) *command {
	c := &command{Op: opRegister, Subject: subject, Version: version, ID: id}
	if s.schemas[id] == nil {
		c.Schema = &src
	}
	return c
}

// planRegister returns the version that holds e's schema, and the command that makes it if it is
// new.
func (s *state) planRegister(e Entry) (Entry, *command, error) {
	if err := checkSubject(e.Subject); err != nil {
		return e, nil, err
	}
	p, err := s.propose(e.Definition)
	if err != nil {
		return e, nil, err
	}
	if v := s.holding(e.Subject, p.Digest, false); v != nil && (e.ID == 0 || e.ID == v.id) {
		return v.entry(), nil, nil
	}
	next := s.nextVersion(e.Subject)
	if e.Version == 0 {
		e.Version = next
	}
	if e.ID != 0 {
		err = s.admitImport(e, p)
	} else if err = s.admit(e.Subject, p); err == nil {
		if e.ID = s.ids[p.Digest]; e.ID == 0 {
			e.ID = s.freeID()
		}
		if e.Version != next {
			err = Errorf(InvalidSchema, "the next version of subject %q is %d, not %d", e.Subject, next, e.Version)
		}
	}
	if err != nil {
		return e, nil, err
	}
	e.Definition = p.Definition
	return e, s.registration(e.Subject, e.Version, e.ID, p.source), nil
}

func (s *state) freeID() int {
	id := s.lastID + 1
	for s.schemas[id] != nil {
		id++
	}
	return id
}

// admitImport returns an error unless e may keep the id and version that it had elsewhere.
func (s *state) admitImport(e Entry, p *proposal) error {
	if mode := s.setting(Mode, e.Subject); mode != modeImport {
		return Errorf(NotPermitted, "subject %q is in %s mode, and an id may be chosen only in IMPORT mode", e.Subject, mode)
	}
	if e.ID < 1 || e.ID > math.MaxInt32 || e.Version < 1 || e.Version > math.MaxInt32 {
		return Errorf(InvalidVersion, "an id and a version are between 1 and %d", math.MaxInt32)
	}
	if old := s.schemas[e.ID]; old != nil && old.Digest != p.Digest {
		return Errorf(NotPermitted, "id %d already stands for another schema", e.ID)
	}
	if _, err := s.version(e.Subject, e.Version, true); err == nil {
		return Errorf(NotPermitted, "subject %q already has a version %d", e.Subject, e.Version)
	}
	return nil
}

func (s *state) planDelete(subject string, number int, permanent bool) (*command, error) {
	if mode := s.setting(Mode, subject); mode != modeReadWrite && mode != modeImport {
		return nil, Errorf(NotPermitted, "subject %.300q is in %s mode", subject, mode)
	}
	targets, err := s.deletable(subject, number, permanent)
	if err != nil {
		return nil, err
	}
	c := &command{Op: opDelete, Subject: subject, Versions: numbers(targets), Permanent: permanent}
	for _, v := range s.referrers(subject, c.Versions...) {
		if !slices.Contains(targets, v) {
			return nil, Errorf(StillReferenced, "the schema with id %d refers to subject %q: delete its versions first", v.id, subject)
		}
	}
	return c, nil
}

// deletable returns the versions that a deletion names, if they are ready for it: a permanent
// deletion follows a soft one.
func (s *state) deletable(subject string, number int, permanent bool) ([]*version, error) {
	if number == AllVersions {
		all, live := s.versions(subject, true), s.versions(subject, false)
		switch {
		case len(all) == 0:
			return nil, NoSubject(subject)
		case permanent && len(live) > 0:
			return nil, Errorf(SubjectNotSoftDeleted, "subject %q must be deleted softly before it is deleted permanently", subject)
		case permanent:
			return all, nil
		case len(live) == 0:
			return nil, Errorf(SubjectSoftDeleted, "subject %q is already deleted softly; add permanent=true to finish", subject)
		}
		return live, nil
	}
	v, err := s.version(subject, number, permanent || number != Latest)
	switch {
	case err != nil:
		return nil, err
	case permanent && !v.deleted:
		return nil, Errorf(VersionNotSoftDeleted, "version %d of subject %q must be deleted softly before it is deleted permanently", v.ref.Version, subject)
	case !permanent && v.deleted:
		return nil, Errorf(VersionSoftDeleted, "version %d of subject %q is already deleted softly; add permanent=true to finish", v.ref.Version, subject)
	}
	return []*version{v}, nil
}

func (s *state) planSet(setting Setting, subject, value string) (*command, error) {
	if subject != "" {
		if err := checkSubject(subject); err != nil {
			return nil, err
		}
	}
	if allowed := settingValues[setting]; value != "" && !slices.Contains(allowed, value) {
		number := InvalidLevel
		if setting == Mode {
			number = InvalidMode
		}
		return nil, Errorf(number, "the %s %.40q is not one of %s", setting, value, strings.Join(allowed, ", "))
	}
	if mode := s.setting(Mode, subject); setting != Mode && mode != modeReadWrite && mode != modeImport {
		return nil, Errorf(NotPermitted, "the compatibility level cannot change in %s mode", mode)
	}
	if s.settings[settingKey{setting, subject}] == value {
		return nil, nil
	}
	return &command{Op: opSet, Setting: setting, Subject: subject, Value: value}, nil
}
