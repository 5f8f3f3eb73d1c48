package avro

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"headgate/internal/jsonscan"
)

// MaxSchemaBytes is the size of the largest schema text.
const MaxSchemaBytes = 1 << 20

// Parse reads a schema, which may use the named types of its references.
func Parse(text string, references ...*Schema) (*Schema, error) {
	return parse(text, references, false)
}

// ParseLenient is [Parse] for a schema that another registry has already accepted. It allows any
// characters in names, and takes a default that does not fit its field for no default.
func ParseLenient(text string, references ...*Schema) (*Schema, error) {
	return parse(text, references, true)
}

type parser struct {
	*Schema
	lenient bool
	habit   uint16  // the first slot that no record has
	records []*Type // those that this text defines
}

func parse(text string, references []*Schema, lenient bool) (*Schema, error) {
	if len(text) > MaxSchemaBytes {
		return nil, fmt.Errorf("the schema is %d bytes long, and the limit is %d", len(text), MaxSchemaBytes)
	}
	source := strings.TrimPrefix(text, "\ufeff")
	if err := jsonscan.Check([]byte(source)); err != nil {
		return nil, err
	}
	var tree any
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	p := parser{lenient: lenient, habit: uint16(crc32.ChecksumIEEE([]byte(text))), Schema: &Schema{
		text: text, named: map[string]*Type{}, fieldNames: map[string]bool{}, references: len(references) > 0,
	}}
	for _, reference := range references {
		if err := p.include(reference); err != nil {
			return nil, err
		}
	}
	var err error
	if p.root, err = p.parseType(tree, ""); err != nil {
		return nil, err
	}
	if err := resolveDefaults(p.records, lenient); err != nil {
		return nil, err
	}
	p.keyPaths = slices.Clip(strings.Fields(strings.ReplaceAll(p.root.Property("hydra.key"), ",", " ")))
	return p.Schema, nil
}

func (p *parser) include(reference *Schema) error {
	for name, t := range reference.named {
		if known := p.named[name]; known != nil && known != t && definition(known) != definition(t) {
			return fmt.Errorf("the references define %s in two different ways", name)
		}
		p.named[name] = t
	}
	maps.Copy(p.fieldNames, reference.fieldNames)
	return nil
}

func (p *parser) parseType(node any, namespace string) (*Type, error) {
	switch node := node.(type) {
	case string:
		return p.byName(node, namespace)
	case []any:
		return p.parseUnion(node, namespace)
	case map[string]any:
		return p.parseObject(node, namespace)
	}
	return nil, fmt.Errorf("a type is a name in quotes, an object or a list of types, not %.64s", marshal(node))
}

func primitive(name string) (Kind, bool) {
	n := slices.Index(kindNames[:String+1], name)
	return Kind(n), n >= 0
}

func (p *parser) byName(name, namespace string) (*Type, error) {
	if kind, ok := primitive(name); ok {
		return &Type{Kind: kind}, nil
	}
	for _, full := range []string{qualify(name, namespace), name} {
		if t := p.named[full]; t != nil {
			return t, nil
		}
	}
	known := slices.AppendSeq(slices.Clone(kindNames[:String+1]), maps.Keys(p.named))
	slices.Sort(known)
	return nil, fmt.Errorf("the type %.64q is not defined%s", name, suggest(name, slices.Values(known)))
}

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func (t *Type) namespace() string { return t.Name[:max(strings.LastIndexByte(t.Name, '.'), 0)] }

// take removes an attribute from a node, so that what is left are those with no other place.
func take(node map[string]any, name string) any {
	value := node[name]
	delete(node, name)
	return value
}

func (p *parser) parseObject(node map[string]any, namespace string) (t *Type, err error) {
	name, ok := take(node, "type").(string)
	if !ok {
		return nil, fmt.Errorf(`a type's object needs a "type" that is a string, such as "record"`)
	}
	t = &Type{attributes: node}
	switch name {
	case "record", "error":
		t.Kind = Record
		err = p.parseRecord(t, namespace)
	case "enum":
		t.Kind, err = Enum, p.parseEnum(t, namespace)
	case "fixed":
		t.Kind, err = Fixed, p.define(t, namespace)
		if t.Size, ok = count(take(node, "size")); err == nil && !ok {
			err = fmt.Errorf(`fixed %s needs a "size" that is a whole number, 0 or more`, t.Name)
		}
	case "array":
		t.Kind, err = Array, p.parseItems(t, "an array", "items", namespace)
	case "map":
		t.Kind, err = Map, p.parseItems(t, "a map", "values", namespace)
	default:
		if t.Kind, ok = primitive(name); !ok {
			return p.byName(name, namespace)
		}
	}
	t.readLogical()
	return t, err
}

func (p *parser) parseItems(t *Type, what, attribute, namespace string) (err error) {
	items := take(t.attributes, attribute)
	if items == nil {
		return fmt.Errorf("%s needs %q", what, attribute)
	}
	t.Items, err = p.parseType(items, namespace)
	return err
}

func count(node any) (int, bool) {
	text, _ := node.(json.Number)
	n, err := strconv.ParseInt(string(text), 10, 32)
	return int(n), err == nil && n >= 0
}

func stringList(node any, attribute string) ([]string, error) {
	items, ok := node.([]any)
	texts := make([]string, len(items))
	for n := 0; ok && n < len(items); n++ {
		texts[n], ok = items[n].(string)
	}
	if !ok && node != nil {
		return nil, fmt.Errorf("%q must be a list of strings", attribute)
	}
	return texts, nil
}

// maxName bounds a full name, which is repeated for each type in a namespace.
const maxName = 255

func (p *parser) checkName(what, name string) error {
	ok := name != "" && len(name) <= maxName
	for n, r := range name {
		ok = ok && (p.lenient || r == '_' || unicode.IsLetter(r) || n > 0 && unicode.IsDigit(r))
	}
	if !ok {
		return fmt.Errorf("%.64q is not a valid %s: use up to %d letters, digits and '_', not starting with a digit", name, what, maxName)
	}
	return nil
}

// define reads a named type's names and makes it known.
func (p *parser) define(t *Type, namespace string) (err error) {
	name, ok := take(t.attributes, "name").(string)
	if !ok {
		return fmt.Errorf(`a record, enum or fixed needs a "name"`)
	}
	if own := take(t.attributes, "namespace"); own != nil {
		if namespace, ok = own.(string); !ok {
			return fmt.Errorf(`the "namespace" of %.64q must be a string`, name)
		}
	}
	if t.Name = qualify(name, namespace); len(t.Name) > maxName {
		return fmt.Errorf("the full name of %.64q is longer than %d bytes", name, maxName)
	}
	for part := range strings.SplitSeq(t.Name, ".") {
		if err := p.checkName("name", part); err != nil {
			return err
		}
	}
	if _, ok := primitive(t.Name); ok || p.named[t.Name] != nil {
		return fmt.Errorf("the type %s is already defined: to use it again, give only its name", t.Name)
	}
	p.named[t.Name] = t
	t.Aliases, err = stringList(take(t.attributes, "aliases"), "aliases")
	for n, alias := range t.Aliases {
		t.Aliases[n] = qualify(alias, t.namespace())
	}
	return err
}

func (p *parser) parseEnum(t *Type, namespace string) (err error) {
	if err := p.define(t, namespace); err != nil {
		return err
	}
	symbols := take(t.attributes, "symbols")
	if t.Symbols, err = stringList(symbols, "symbols"); err != nil || symbols == nil {
		return fmt.Errorf(`enum %s needs "symbols", a list of strings`, t.Name)
	}
	for n, symbol := range t.Symbols {
		if err := p.checkName("symbol", symbol); err != nil {
			return err
		}
		if !t.names.add(symbol, n) {
			return fmt.Errorf("enum %s has the symbol %s twice", t.Name, symbol)
		}
	}
	if value := t.attributes["default"]; value != nil && !p.lenient && !slices.Contains(t.Symbols, t.Property("default")) {
		return fmt.Errorf("the default of enum %s, %.64s, is not one of its symbols", t.Name, marshal(value))
	}
	return nil
}

func (p *parser) parseRecord(t *Type, namespace string) error {
	if err := p.define(t, namespace); err != nil {
		return err
	}
	fields, ok := take(t.attributes, "fields").([]any)
	if !ok {
		return fmt.Errorf(`record %s needs "fields", a list`, t.Name)
	}
	p.records, t.habit = append(p.records, t), p.habit
	p.habit += uint16(len(fields) + 1)
	t.Fields = make([]Field, len(fields))
	for n, node := range fields {
		f := &t.Fields[n]
		f.attributes, _ = node.(map[string]any)
		if f.Name, ok = take(f.attributes, "name").(string); !ok {
			return fmt.Errorf(`field %d of record %s must be an object with a "name" and a "type"`, n, t.Name)
		}
		if err := p.parseField(f, t.namespace()); err != nil {
			return fmt.Errorf("field %.64s of %s: %w", f.Name, t.ShortName(), err)
		}
		if !t.names.add(f.Name, n) {
			return fmt.Errorf("record %s has the field %s twice", t.Name, f.Name)
		}
		p.fieldNames[f.Name] = true
	}
	t.empty = !slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.Kind != Null && !f.Type.empty })
	for n := range t.Fields { // after the names, which come first where an alias repeats one
		for _, alias := range t.Fields[n].Aliases {
			t.names.add(alias, n)
			p.fieldNames[alias] = true
		}
	}
	return nil
}

func (p *parser) parseField(f *Field, namespace string) (err error) {
	if err := p.checkName("field name", f.Name); err != nil {
		return err
	}
	f.label = newLabel(f.Name)
	if f.Aliases, err = stringList(take(f.attributes, "aliases"), "aliases"); err != nil {
		return err
	}
	if order, ok := f.attributes["order"]; ok {
		name, _ := order.(string)
		if !slices.Contains([]string{"ascending", "descending", "ignore"}, strings.ToLower(name)) {
			return fmt.Errorf(`"order" must be "ascending", "descending" or "ignore"`)
		}
	}
	if _, ok := f.attributes["type"]; !ok {
		return fmt.Errorf(`it needs a "type"`)
	}
	f.Type, err = p.parseType(take(f.attributes, "type"), namespace)
	return err
}

func (p *parser) parseUnion(nodes []any, namespace string) (*Type, error) {
	t := &Type{Kind: Union}
	for n, node := range nodes {
		branch, err := p.parseType(node, namespace)
		if err != nil {
			return nil, err
		}
		if branch.Kind == Union {
			return nil, fmt.Errorf("a union may not hold another union directly")
		}
		if !t.names.add(branch.tag(), n) {
			return nil, fmt.Errorf("a union may not hold %s twice", branch.tag())
		}
		t.Branches = append(t.Branches, branch)
	}
	t.planUnion()
	return t, nil
}

// readLogical applies the "logicalType" attribute. The specification has a wrong one ignored.
func (t *Type) readLogical() {
	logical, ok := Logical(t.Property("logicalType")), false
	switch logical {
	case Decimal:
		precision, _ := count(t.attributes["precision"])
		scale, isCount := count(t.attributes["scale"])
		holds := t.Kind == Bytes || t.Kind == Fixed && float64(precision) <= float64(8*t.Size-1)*math.Log10(2)
		if ok = holds && precision > 0 && scale <= precision && (isCount || t.attributes["scale"] == nil); ok {
			t.Precision, t.Scale = precision, scale
		}
	case BigDecimal:
		ok = t.Kind == Bytes
	case UUID:
		ok = t.Kind == String || t.Kind == Fixed && t.Size == 16
	case Duration:
		ok = t.Kind == Fixed && t.Size == 12
	default:
		if time, known := timeTypes[logical]; known && time.kind == t.Kind {
			t.unit, ok = time.unit, true
		}
	}
	if ok {
		t.Logical = logical
	}
}
