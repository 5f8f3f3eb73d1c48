package avro

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"headgate/internal/jsonscan"
)

// maxInferredFields is how many different keys an object may show and still be taken for a record.
const maxInferredFields = 1000

// inferredPrecision is that of the decimal for whole numbers beyond a long. Most databases and
// query engines take no more.
const inferredPrecision = 38

// Inferrer proposes a schema that all of its samples fit. The zero value is ready for use.
//
// Whole numbers become longs, or decimals if too large for that, and others doubles. Strings that
// are all ISO 8601 dates, or all timestamps with a zone, get that logical type. A field that is ever
// null or missing is optional. An object whose keys are not all Avro names, or are very many,
// becomes a map.
type Inferrer struct {
	root   shape
	number number
}

// shape sums up the values seen at one place.
type shape struct {
	count                  int // of values of any kind
	null, boolean          bool
	long, double, string   bool
	wide                   bool // some long is more than a double holds exactly
	huge                   bool // some whole number needs a decimal
	notDate, notTimestamp  bool
	micros, nanos, farTime bool // what the timestamps need
	items                  *shape
	objects                int
	order                  []string
	fields                 map[string]*shape
	values                 *shape // in place of fields, once the objects are taken for maps
}

// Add takes one sample.
func (in *Inferrer) Add(sample []byte) error {
	if err := jsonscan.Check(sample); err != nil {
		return err
	}
	in.add(&in.root, bytes.TrimSpace(sample))
	return nil
}

// add takes a checked value, so walking it cannot fail.
func (in *Inferrer) add(s *shape, value []byte) {
	s.count++
	switch classOf[value[0]] {
	case nullClass:
		s.null = true
	case booleanClass:
		s.boolean = true
	case stringClass:
		s.addString(value[1 : len(value)-1])
	case arrayClass:
		s.items = orNew(s.items)
		_ = jsonscan.Items(value, func(item []byte) bool {
			in.add(s.items, item)
			return true
		})
	case objectClass:
		s.objects++
		_ = jsonscan.Members(value, func(name, member []byte) bool {
			in.add(s.member(string(name)), member)
			return true
		})
	default:
		in.number.set(value)
		if v, ok := in.number.floor(); ok && isDigits(value) {
			s.long, s.wide = true, s.wide || v > 1<<53 || v < -1<<53
		} else if isDigits(value) && len(in.number.digits)+in.number.exponent <= inferredPrecision {
			s.huge = true
		} else {
			s.double = true
		}
	}
}

func orNew(s *shape) *shape {
	if s == nil {
		return new(shape)
	}
	return s
}

func (s *shape) addString(text []byte) {
	m, ok := parseMoment(text, false)
	ok = ok && text[4] == '-' && !m.finer
	_, near := m.in(1)
	s.string = true
	s.notDate = s.notDate || !ok || len(text) != len("2006-01-02")
	s.notTimestamp = s.notTimestamp || !ok || !bytes.ContainsAny(text[10:], "Zz+-")
	s.micros = s.micros || m.nanos%milli != 0
	s.nanos = s.nanos || m.nanos%micro != 0
	s.farTime = s.farTime || !near
}

// member returns the shape that an object's member adds to.
func (s *shape) member(name string) *shape {
	if field := s.fields[name]; field != nil {
		return field
	}
	if s.values == nil && len(s.order) < maxInferredFields && name != "" && len(name) <= maxName && name == identifier(name) {
		if s.fields == nil {
			s.fields = map[string]*shape{}
		}
		s.order, s.fields[name] = append(s.order, name), new(shape)
		return s.fields[name]
	}
	return s.asMap()
}

func (s *shape) asMap() *shape {
	s.values = orNew(s.values)
	for _, name := range s.order {
		s.values.merge(s.fields[name])
	}
	s.order, s.fields = nil, nil
	return s.values
}

func (s *shape) merge(o *shape) {
	s.count, s.objects = s.count+o.count, s.objects+o.objects
	s.null, s.boolean, s.wide, s.huge = s.null || o.null, s.boolean || o.boolean, s.wide || o.wide, s.huge || o.huge
	s.long, s.double, s.string = s.long || o.long, s.double || o.double, s.string || o.string
	s.notDate, s.notTimestamp = s.notDate || o.notDate, s.notTimestamp || o.notTimestamp
	s.micros, s.nanos, s.farTime = s.micros || o.micros, s.nanos || o.nanos, s.farTime || o.farTime
	if o.items != nil {
		s.items = orNew(s.items)
		s.items.merge(o.items)
	}
	if o.values != nil {
		s.asMap().merge(o.values)
	}
	for _, name := range o.order {
		s.member(name).merge(o.fields[name])
	}
}

// identifier makes an Avro name of any text.
func identifier(text string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, text)
	if name == "" || name[0] <= '9' {
		return "_" + name
	}
	return name
}

// Schema returns the proposal, indented. The top record is called name, made valid if need be.
func (in *Inferrer) Schema(name string) (string, error) {
	if in.root.count == 0 {
		return "", errors.New("there are no samples to infer a schema from")
	}
	parts := strings.Split(name, ".")
	for n, part := range parts {
		parts[n] = identifier(part)
	}
	taken := typeNames{}
	for _, kind := range kindNames {
		taken[kind] = 1
	}
	compact := marshal(taken.propose(&in.root, strings.Join(parts, "."), false))
	var text bytes.Buffer
	if err := json.Indent(&text, compact, "", "  "); err != nil || text.Len() > MaxSchemaBytes {
		text = *bytes.NewBuffer(compact)
	}
	if _, err := Parse(text.String()); err != nil {
		return "", fmt.Errorf("the samples are too varied or too deep for one schema: %w", err)
	}
	return text.String(), nil
}

// node is a type or a field in a proposed schema.
type node struct {
	Name    string          `json:"name,omitempty"`
	Type    any             `json:"type"`
	Logical Logical         `json:"logicalType,omitempty"`
	Digits  int             `json:"precision,omitempty"`
	Items   any             `json:"items,omitempty"`
	Values  any             `json:"values,omitempty"`
	Fields  []node          `json:"fields,omitempty"`
	Default json.RawMessage `json:"default,omitempty"`
}

// typeNames counts the uses of each record's short name.
type typeNames map[string]int

func (taken typeNames) unique(name string) string {
	short := name[strings.LastIndexByte(name, '.')+1:]
	if taken[short]++; taken[short] > 1 {
		return taken.unique(name + strconv.Itoa(taken[short]))
	}
	return name
}

func (taken typeNames) propose(s *shape, name string, optional bool) any {
	var branches []any
	if s.boolean {
		branches = append(branches, "boolean")
	}
	if s.huge {
		branches = append(branches, node{Type: "bytes", Logical: Decimal, Digits: inferredPrecision})
	} else if s.long && (s.wide || !s.double) {
		branches = append(branches, "long")
	}
	if s.double {
		branches = append(branches, "double")
	}
	if s.string {
		branches = append(branches, s.stringType(len(branches) == 0))
	}
	if s.items != nil {
		branches = append(branches, node{Type: "array", Items: taken.propose(s.items, name+"Item", false)})
	}
	if s.objects > 0 {
		branches = append(branches, taken.proposeObject(s, name))
	}
	if len(branches) == 0 { // nothing but nulls, or the inside of something always empty
		branches = append(branches, "string")
	}
	if optional || s.null {
		return slices.Insert(branches, 0, any("null"))
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return branches
}

func (s *shape) stringType(alone bool) any {
	switch {
	case alone && !s.notDate:
		return node{Type: "int", Logical: Date}
	case !alone || s.notTimestamp || s.nanos && s.farTime:
		return "string"
	case s.nanos:
		return node{Type: "long", Logical: TimestampNanos}
	case s.micros:
		return node{Type: "long", Logical: TimestampMicros}
	}
	return node{Type: "long", Logical: TimestampMillis}
}

func (taken typeNames) proposeObject(s *shape, name string) node {
	if len(s.order) == 0 {
		return node{Type: "map", Values: taken.propose(orNew(s.values), name+"Value", false)}
	}
	record := node{Name: taken.unique(name), Type: "record"}
	for _, key := range s.order {
		member := s.fields[key]
		optional := member.null || member.count < s.objects
		field := node{Name: key, Type: taken.propose(member, strings.ToUpper(key[:1])+key[1:], optional)}
		if optional {
			field.Default = json.RawMessage("null")
		}
		record.Fields = append(record.Fields, field)
	}
	return record
}
