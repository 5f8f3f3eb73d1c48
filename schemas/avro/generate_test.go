package avro_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// model is a generated type. The generator shares no code with the package.
type model struct {
	kind, logical, name string
	alias               string
	fields              []*modelField
	inner               []*model // a union's branches, or the one type of the items
	symbols             []string
	enumDefault         bool
	size, scale         int
}

type modelField struct {
	name, alias string
	typ         *model
	hasDefault  bool
	value       sample // the default, once the schema is rendered
}

// sample is one value in each of its forms.
type sample struct {
	plain    string // as a sender might write it
	avro     any    // the tree of its Avro JSON encoding
	untagged any    // the same as a default in a schema
	back     any    // the tree of plain JSON that reading it gives
}

type generator struct {
	*rand.Rand
	all      []*model
	logicals bool
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

var primitives = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}

func (g *generator) model(depth int) *model {
	m := &model{kind: pick(g, primitives...)}
	if depth < 4 && g.IntN(depth+3) < 3 {
		m.kind = pick(g, "record", "record", "record", "union", "union", "array", "map", "enum", "fixed")
	}
	g.all = append(g.all, m)
	if m.kind == "record" || m.kind == "enum" || m.kind == "fixed" {
		m.name = pick(g, "a.", "a.b.", "c.") + "T" + strconv.Itoa(len(g.all))
	}
	switch m.kind {
	case "record":
		for n := range 1 + g.IntN(6) {
			name := pick(g, "f", "field_", "a_rather_long_field_name_") + strconv.Itoa(n)
			f := &modelField{name: name, alias: pick(g, "", "", "old_"+name), typ: g.model(depth + 1), hasDefault: g.IntN(3) == 0}
			if again := pick(g, g.all...); again.name != "" && g.IntN(4) == 0 {
				f.typ = &model{kind: "union", inner: []*model{{kind: "null"}, again}}
			}
			m.fields = append(m.fields, f)
		}
	case "union":
		for range 1 + g.IntN(4) {
			mark := len(g.all)
			branch := g.model(depth + 1)
			// An object that tags a value could be taken for a map, so maps keep simple company.
			if branch.kind == "union" || slices.ContainsFunc(m.inner, func(b *model) bool {
				return b.tag() == branch.tag() || (b.kind == "map" || branch.kind == "map") && b.kind != "null" && branch.kind != "null"
			}) {
				g.all = g.all[:mark]
				continue
			}
			m.inner = append(m.inner, branch)
		}
		if m.inner == nil {
			m.inner = []*model{{kind: "null"}}
		}
	case "array", "map":
		m.inner = []*model{g.model(depth + 1)}
	case "enum":
		m.symbols = []string{"A", "BB", "A_LONGER_SYMBOL", "D"}[:1+g.IntN(4)]
	case "fixed":
		m.size = pick(g, 1, 5, 16, 16, 70)
	}
	if g.logicals && g.IntN(2) == 0 {
		g.addLogical(m)
	}
	return m
}

func (g *generator) addLogical(m *model) {
	switch {
	case m.kind == "int":
		m.logical = pick(g, "date", "time-millis")
	case m.kind == "long":
		m.logical = pick(g, "time-micros", pick(g, "", "local-")+"timestamp-"+pick(g, "millis", "micros", "nanos"))
	case m.kind == "bytes" || m.size >= 16:
		m.logical, m.scale = "decimal", g.IntN(12)
	}
}

func (m *model) tag() string {
	if m.name != "" {
		return m.name
	}
	return m.kind
}

func (g *generator) schema(m *model) string { return toJSON(g.render(m, map[*model]bool{})) }

func toJSON(tree any) string {
	text, err := json.Marshal(tree)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (g *generator) render(m *model, written map[*model]bool) any {
	if m.name != "" && written[m] || m.logical == "" && slices.Contains(primitives, m.kind) {
		return m.tag()
	}
	written[m] = true
	node, list := map[string]any{"type": m.kind}, []any{}
	for _, inner := range m.inner {
		list = append(list, g.render(inner, written))
	}
	for _, f := range m.fields {
		field := map[string]any{"name": f.name, "type": g.render(f.typ, written)}
		if f.alias != "" {
			field["aliases"] = []string{f.alias}
		}
		if f.hasDefault {
			f.value = g.value(f.typ, 2, true)
			field["default"] = f.value.untagged
		}
		list = append(list, field)
	}
	switch m.kind {
	case "union":
		return list
	case "record":
		node["fields"] = list
	case "array":
		node["items"] = list[0]
	case "map":
		node["values"] = list[0]
	case "enum":
		if node["symbols"] = m.symbols; m.enumDefault {
			node["default"] = m.symbols[0]
		}
	case "fixed":
		node["size"] = m.size
	}
	if m.name != "" {
		node["name"] = m.name
	}
	if m.alias != "" {
		node["aliases"] = []string{m.alias}
	}
	if m.logical != "" {
		node["logicalType"], node["precision"], node["scale"] = m.logical, 38, m.scale
	}
	return node
}

func (g *generator) space() string { return pick(g, "", "", "", "", "", " ", "\n  ", "\t\r\n") }

// quote writes a JSON string, escaping what it must and now and then more.
func (g *generator) quote(s string) string {
	text, eager := `"`, g.IntN(8) == 0
	for _, r := range s {
		switch {
		case eager && g.IntN(2) == 0:
			for _, unit := range utf16.Encode([]rune{r}) {
				text += fmt.Sprintf(pick(g, `\u%04x`, `\u%04X`), unit)
			}
		case r < ' ' || r == '"' || r == '\\':
			escaped := toJSON(string(r))
			text += escaped[1 : len(escaped)-1]
		default:
			text += string(r)
		}
	}
	return text + `"`
}

func (g *generator) text() string {
	alphabet := []rune(pick(g, "abc xyz_019", "abc xyz_019", "a\"\\/\n\x00{[,", "zé東😀\u07ff\ud7ff\uffff"))
	runes := make([]rune, g.IntN(pick(g, 4, 20, 140)))
	for n := range runes {
		runes[n] = pick(g, alphabet...)
	}
	return string(runes)
}

func (g *generator) join(opener string, parts []string, closer string) string {
	return opener + g.space() + strings.Join(parts, g.space()+","+g.space()) + g.space() + closer
}

func (g *generator) member(name, value string) string {
	return g.quote(name) + g.space() + ":" + g.space() + value
}

func same(plain string, tree any) sample { return sample{plain, tree, tree, tree} }

// value makes a sample. For a default it keeps to first branches and leaves no field out.
func (g *generator) value(m *model, depth int, isDefault bool) sample {
	switch m.kind {
	case "null":
		return same("null", nil)
	case "boolean":
		b := g.IntN(2) == 0
		return same(strconv.FormatBool(b), b)
	case "int", "long":
		return g.integer(m)
	case "float":
		f := pick(g, math.Float32frombits(g.Uint32()&^(1<<23)), float32(g.IntN(2e6)-1e6)/1000)
		return same(strconv.FormatFloat(float64(f), pick[byte](g, 'f', 'e', 'G'), -1, 32), f)
	case "double":
		f := pick(g, math.Float64frombits(g.Uint64()&^(1<<52)), float64(g.Int64()>>g.IntN(63))/math.Pow10(g.IntN(18)), -g.Float64())
		return same(strconv.FormatFloat(f, pick[byte](g, 'f', 'f', 'e'), -1, 64), f)
	case "string", "enum":
		s := g.text()
		if m.kind == "enum" {
			s = pick(g, m.symbols...)
		}
		return same(g.quote(s), s)
	case "bytes", "fixed":
		return g.binary(m)
	case "union":
		return g.branch(m, depth, isDefault)
	}
	return g.container(m, depth, isDefault)
}

func (g *generator) branch(m *model, depth int, isDefault bool) sample {
	b := pick(g, m.inner...)
	if isDefault || depth > 5 {
		b = m.inner[0]
	}
	s := g.value(b, depth+1, isDefault)
	if b.kind == "null" {
		return s
	}
	s.avro = map[string]any{b.tag(): s.avro}
	alone := !slices.ContainsFunc(m.inner, func(o *model) bool { return o != b && o.kind != "null" })
	if !alone || b.kind != "map" && g.IntN(4) == 0 {
		s.plain = g.join("{", []string{g.member(pick(g, b.tag(), b.tag()[strings.LastIndex(b.tag(), ".")+1:]), s.plain)}, "}")
	}
	return s
}

func (g *generator) container(m *model, depth int, isDefault bool) sample {
	var parts []string
	lists, objects := [3][]any{{}, {}, {}}, [3]map[string]any{{}, {}, {}}
	add := func(name string, s sample) {
		for n, tree := range []any{s.avro, s.untagged, s.back} {
			lists[n], objects[n][name] = append(lists[n], tree), tree
		}
	}
	for _, f := range m.fields {
		if f.hasDefault && !isDefault && g.IntN(2) == 0 {
			add(f.name, f.value)
			continue
		}
		s, name := g.value(f.typ, depth+1, isDefault), f.name
		if add(name, s); f.alias != "" {
			name = pick(g, name, f.alias)
		}
		if s.plain != "null" || f.hasDefault || g.IntN(2) == 0 {
			parts = append(parts, g.member(name, s.plain))
		}
	}
	if m.kind != "record" && depth <= 5 {
		for n := range g.IntN(pick(g, 4, 4, 4, 4, 2+130>>(3*depth))) {
			s, key := g.value(m.inner[0], depth+1, isDefault), g.text()+"#"+strconv.Itoa(n)
			if add(key, s); m.kind == "map" {
				s.plain = g.member(key, s.plain)
			}
			parts = append(parts, s.plain)
		}
	}
	if m.kind == "array" {
		return sample{g.join("[", parts, "]"), lists[0], lists[1], lists[2]}
	}
	if g.IntN(2) == 0 {
		g.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	}
	return sample{g.join("{", parts, "}"), objects[0], objects[1], objects[2]}
}

func (g *generator) integer(m *model) sample {
	v := int64(g.Uint64()) >> g.IntN(64)
	if m.kind == "int" {
		v = int64(int32(v))
	}
	var at time.Time
	layout := "2006-01-02T15:04:05.000"
	switch _, unit, _ := strings.Cut(strings.TrimPrefix(m.logical, "local-"), "-"); {
	case m.logical == "date":
		v %= 700_000
		at, layout = time.Unix(v*86400, 0), time.DateOnly
	case m.logical == "time-millis":
		v = g.Int64N(86400e3)
		at, layout = time.UnixMilli(v), "15:04:05.000"
	case m.logical == "time-micros":
		v = g.Int64N(86400e6)
		at, layout = time.UnixMicro(v), "15:04:05.000000"
	case unit == "millis":
		v %= 6e13
		at = time.UnixMilli(v)
	case unit == "micros":
		v %= 6e16
		at, layout = time.UnixMicro(v), layout+"000"
	case unit == "nanos":
		at, layout = time.Unix(0, v), layout+"000000"
	}
	digits := strconv.FormatInt(v, 10)
	s := same(digits+pick(g, "", "", "", ".0", "e0", ".000E+0"), json.Number(digits))
	if m.kind == "long" && g.IntN(8) == 0 {
		s.plain = g.quote(digits)
	}
	if m.logical == "" {
		return s
	}
	zone := time.UTC
	if strings.HasPrefix(m.logical, "timestamp") {
		layout, zone = layout+"Z07:00", time.FixedZone("", (g.IntN(96)-48)*900)
	}
	if s.back = at.UTC().Format(layout); g.IntN(3) > 0 {
		s.plain = g.quote(at.In(zone).Format(strings.ReplaceAll(layout, pick(g, ".000000000", "none"), ".999999999")))
	}
	return s
}

func (g *generator) binary(m *model) sample {
	b := make([]byte, g.IntN(pick(g, 4, 100)))
	if m.logical != "" {
		b = make([]byte, 1+g.IntN(15))
	} else if m.kind == "fixed" {
		b = make([]byte, m.size)
	}
	for n := range b {
		b[n] = pick(g, byte(g.Uint32()), byte(g.Uint32()), 0, 0x80, 0xff)
	}
	encoded := base64.StdEncoding.EncodeToString(b)
	s := same(g.quote(encoded), encoded)
	if m.logical != "" {
		for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
			b = b[1:]
		}
		unscaled, sign := new(big.Int).SetBytes(b), byte(0)
		if b[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
			sign = 0xff
		}
		b = append(slices.Repeat([]byte{sign}, max(0, m.size-len(b))), b...)
		text := new(big.Rat).SetFrac(unscaled, big.NewInt(int64(math.Pow10(m.scale)))).FloatString(m.scale)
		s.plain, s.back = pick(g, text, g.quote(text), unscaled.String()+"e-"+strconv.Itoa(m.scale)), json.Number(text)
	}
	runes := make([]rune, len(b))
	for n, c := range b {
		runes[n] = rune(c)
	}
	s.avro, s.untagged = string(runes), string(runes)
	return s
}

// mutate makes one change of the kind that schemas go through.
func (g *generator) mutate() {
	m, flip := pick(g, g.all...), g.IntN(2) == 0
	switch {
	case m.name != "" && g.IntN(4) == 0:
		m.alias, m.name = pick(g, "", m.name), pick(g, m.name+"x", "moved."+m.name)
	case m.kind == "record" && flip:
		m.fields = append(m.fields, &modelField{name: "new" + strconv.Itoa(len(g.all)), typ: g.model(3), hasDefault: g.IntN(2) == 0})
	case m.kind == "record":
		f := pick(g, m.fields...)
		if g.IntN(2) == 0 {
			f.name, f.alias = f.name+"x", pick(g, "", f.name)
		} else if f.typ.kind != "union" && f.typ.kind != "null" {
			f.typ = &model{kind: "union", inner: []*model{{kind: "null"}, f.typ}}
		}
	case m.kind == "union":
		m.inner = append(m.inner, &model{kind: pick(g, primitives...)})
	case m.kind == "enum":
		m.symbols, m.enumDefault = []string{"A", "BB", "E"}[:1+g.IntN(3)], flip
	case m.kind == "fixed":
		m.size++
	case m.kind == "array" || m.kind == "map":
		m.kind = pick(g, "array", "map")
	default:
		m.kind = pick(g, primitives...)
	}
}

// matches compares a generated tree with one read from JSON text.
func matches(want, got any) bool {
	text, _ := got.(json.Number)
	switch want := want.(type) {
	case float32:
		f, err := strconv.ParseFloat(string(text), 32)
		return err == nil && float32(f) == want
	case float64:
		f, err := text.Float64()
		return err == nil && f == want
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(want, list, matches)
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, value := range want {
			other, present := object[name]
			ok = ok && present && matches(value, other)
		}
		return ok && len(object) == len(want)
	}
	return want == got
}
