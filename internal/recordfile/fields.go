package recordfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"headgate/internal/jsonscan"
	"headgate/internal/nearmiss"
	"headgate/schemas/avro"
)

// member is one member of the JSON object that a row becomes: a cell, or an object of its own.
type member struct {
	key      []byte // with its quotes and colon
	path     string
	nullable bool
	column   int
	kinds    []cellKind // to try, in order
	members  []*member  // of a record whose fields have columns such as geo.lat
}

func newMember(name, path string) *member {
	return &member{key: append(jsonscan.AppendString(nil, name), ':'), path: path}
}

// fieldSet matches columns to a schema's fields. A nil one takes any column, as text.
type fieldSet struct {
	root   *avro.Type
	folded map[*avro.Type]map[string][]*avro.Field
}

func schemaFields(options *Options) (*fieldSet, error) {
	if options.Schema == nil {
		return nil, nil
	}
	schema, err := options.Schema()
	if schema == nil || err != nil {
		return nil, err
	}
	root := schema.Root().NonNull()
	if root.Kind != avro.Record {
		return nil, fmt.Errorf("a table's rows are records, but the schema is %s", root)
	}
	return &fieldSet{root, map[*avro.Type]map[string][]*avro.Field{}}, nil
}

// fold leaves of a name what "Member ID" and "member_id" share.
func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if !unicode.IsLetter(c) && !unicode.IsDigit(c) {
			return -1
		}
		return unicode.ToLower(c)
	}, withoutAccents(name))
}

func withoutAccents(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.Is(unicode.Mn, c) {
			return -1
		}
		return c
	}, norm.NFD.String(name))
}

// named returns the field of a record that has exactly this name, or else all that fold to it.
func (s *fieldSet) named(record *avro.Type, name string) []*avro.Field {
	if field := record.Field(name); field != nil {
		return []*avro.Field{field}
	}
	index := s.folded[record]
	if index == nil {
		index = map[string][]*avro.Field{}
		for i := range record.Fields {
			field := &record.Fields[i]
			for _, alias := range append([]string{field.Name}, field.Aliases...) {
				if key := fold(alias); !slices.Contains(index[key], field) {
					index[key] = append(index[key], field)
				}
			}
		}
		s.folded[record] = index
	}
	return index[fold(name)]
}

// resolve returns the fields on the way to a column's, or a [*columnError].
func (s *fieldSet) resolve(record *avro.Type, column string, depth int) ([]*avro.Field, error) {
	if outer, inner, nested := strings.Cut(column, "."); nested && depth < jsonscan.MaxDepth {
		if found := s.named(record, outer); len(found) == 1 && found[0].Type.NonNull().Kind == avro.Record {
			rest, err := s.resolve(found[0].Type.NonNull(), inner, depth+1)
			return append([]*avro.Field{found[0]}, rest...), err
		}
	}
	found := s.named(record, column)
	if len(found) != 1 {
		return nil, &columnError{record, column, found}
	}
	return found, nil
}

// columnError is a name that fits no field of a record, or several.
type columnError struct {
	record *avro.Type
	name   string
	found  []*avro.Field
}

func (e *columnError) Error() string {
	if len(e.found) > 0 {
		return fmt.Sprintf("may be the field %s or %s", e.found[0].Name, e.found[1].Name)
	}
	names := make([]string, len(e.record.Fields))
	for i := range names {
		names[i] = e.record.Fields[i].Name
	}
	return fmt.Sprintf("is not a field of %s; %s", e.record.ShortName(), nearmiss.Hint(e.name, names))
}

// count returns how many cells name a field.
func (s *fieldSet) count(cells [][]byte) (n int) {
	for i := 0; s != nil && i < len(cells); i++ {
		if _, err := s.resolve(s.root, string(cells[i]), 0); err == nil {
			n++
		}
	}
	return n
}

// arrange returns the members of a row's object, or all that is wrong with its header.
func (s *fieldSet) arrange(columns []string, keepUnknown bool) ([]*member, error) {
	const mostFaults = 10
	var root member
	var faults []string
	byPath := map[string]*member{}
	for i := 0; i < len(columns) && len(faults) < mostFaults; i++ {
		name := columns[i]
		if name == "" {
			continue
		}
		path, err := []*avro.Field{{Name: name}}, error(nil)
		if s != nil {
			if found, failure := s.resolve(s.root, name, 0); failure == nil {
				path = found
			} else if !keepUnknown {
				err = failure
			}
		}
		if err == nil {
			err = place(&root, byPath, path, i)
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("the column %.64q %v", name, err))
		}
	}
	if len(faults) > 0 {
		return nil, errors.New(strings.Join(faults, "; and "))
	}
	return root.members, nil
}

// place adds a column's member below root, and any that are missing on the way to it.
func place(root *member, byPath map[string]*member, path []*avro.Field, column int) error {
	parent := root
	for i, field := range path {
		at, last := strings.TrimPrefix(parent.path+"."+field.Name, "."), i == len(path)-1
		m := byPath[at]
		if m != nil && (last || m.members == nil) {
			return errors.New("fills the same field as an earlier column")
		}
		if m == nil {
			m = newMember(field.Name, at)
			m.column = column
			m.kinds, m.nullable = kindsOf(field.Type)
			byPath[at], parent.members = m, append(parent.members, m)
		}
		parent = m
	}
	return nil
}

// kindsOf returns how a field's cells are read. A union with a string keeps them as text.
func kindsOf(t *avro.Type) (kinds []cellKind, nullable bool) {
	if t == nil {
		return []cellKind{textCell}, false
	}
	branches := t.Branches
	if t.Kind != avro.Union {
		branches = []*avro.Type{t}
	}
	for _, branch := range branches {
		if branch.Kind == avro.Null {
			nullable = true
		} else {
			kinds = append(kinds, kindOf(branch))
		}
	}
	slices.Sort(kinds)
	if len(kinds) == 0 {
		kinds = []cellKind{textCell}
	}
	return kinds, nullable
}

func kindOf(t *avro.Type) cellKind {
	switch logical := string(t.Logical); {
	case t.Logical == avro.Decimal, t.Logical == avro.BigDecimal, t.Kind == avro.Float, t.Kind == avro.Double:
		return numberCell
	case t.Logical == avro.Date:
		return dateCell
	case strings.HasPrefix(logical, "time-"):
		return timeCell
	case strings.Contains(logical, "timestamp-"):
		return timestampCell
	case t.Kind == avro.Int, t.Kind == avro.Long:
		return integerCell
	case t.Kind == avro.Boolean:
		return booleanCell
	case t.Kind == avro.Record, t.Kind == avro.Array, t.Kind == avro.Map:
		return jsonCell
	case t.Kind == avro.String && logical == "":
		return textCell
	}
	return wordCell
}
