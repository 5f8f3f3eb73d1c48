package avro

import (
	"slices"

	"headgate/internal/jsonscan"
)

// class is a type of JSON's.
type class uint8

const (
	numberClass class = iota // or no JSON at all
	nullClass
	booleanClass
	stringClass
	arrayClass
	objectClass
	classCount
)

var classOf = [256]class{'n': nullClass, 't': booleanClass, 'f': booleanClass, '"': stringClass, '[': arrayClass, '{': objectClass}

type unionPlan struct {
	null int // the null branch, or -1
	// candidates has, for each class, the branches that can take it in some mode, best first.
	candidates [classCount][]int
	// likely is the first branch that is not null, and tag opens an object that names it.
	likely int
	tag    string
}

// rank says how natural a home the type is for values of a class: 1 is best, and 0 is none.
func (t *Type) rank(c class) int {
	numeric := Int <= t.Kind && t.Kind <= Double
	switch {
	case c == nullClass && t.Kind == Null,
		c == booleanClass && t.Kind == Boolean,
		c == numberClass && numeric,
		c == arrayClass && t.Kind == Array,
		c == objectClass && (t.Kind == Record || t.Kind == Map),
		c == numberClass && t.isDecimal(),
		c == stringClass && t.Kind == String:
		return 1
	case c != stringClass:
		return 0
	case t.Kind == Enum || t.Kind == Bytes || t.Kind == Fixed || t.unit != 0:
		return 2
	case numeric || t.Kind == Boolean:
		return 3
	}
	return 0
}

func (t *Type) planUnion() {
	t.union = &unionPlan{null: slices.IndexFunc(t.Branches, func(b *Type) bool { return b.Kind == Null })}
	for c := range classCount {
		for rank := 1; rank <= 3; rank++ {
			for n, branch := range t.Branches {
				if branch.rank(c) == rank {
					t.union.candidates[c] = append(t.union.candidates[c], n)
				}
			}
		}
	}
	if n := slices.IndexFunc(t.Branches, func(b *Type) bool { return b.Kind != Null }); n >= 0 {
		t.union.likely, t.union.tag = n, "{"+newLabel(t.Branches[n].tag()).text
	}
	shortNames := map[string]int{}
	for _, branch := range t.Branches {
		shortNames[branch.ShortName()]++
	}
	for n, branch := range t.Branches {
		if short := branch.ShortName(); short != "" && shortNames[short] == 1 {
			t.names.add(short, n)
		}
	}
}

// choice is the outcome of trying a union's branches on a value.
type choice struct {
	branch int  // -1 if the value fits none
	rival  int  // a second record that it fits, or -1
	tagged bool // the value is inside an object that names the branch
	end    int
}

var noChoice = choice{branch: -1, rival: -1}

type choiceKey struct {
	union   *Type
	offset  int
	relaxed bool
}

func (e *Encoder) union(t *Type, i int) int {
	c := classOf[jsonscan.At(e.src, i)]
	if c == nullClass && t.union.null >= 0 && has(e.src, i, "null") {
		e.long(int64(t.union.null))
		return i + 4
	}
	if u := t.union; e.dialect == avroJSON && u.tag != "" && has(e.src, i, u.tag) {
		return e.taggedValue(t, u.likely, i, jsonscan.Space(e.src, i+len(u.tag)))
	}
	candidates, tag := t.union.candidates[c], -1
	if c == objectClass && e.dialect != defaultJSON {
		tag, _ = e.lookup(&t.names, jsonscan.Space(e.src, i+1))
	} else if e.loose && len(candidates) == 0 && (c == numberClass || c == booleanClass) {
		candidates = t.union.candidates[stringClass]
	}
	switch {
	case e.dialect == avroJSON && tag < 0:
		return e.untagged(t, i)
	case e.dialect == avroJSON || tag >= 0 && len(candidates) == 0:
		return e.tagged(t, tag, i)
	case tag < 0 && len(candidates) == 1:
		e.long(int64(candidates[0]))
		return e.value(t.Branches[candidates[0]], i)
	}

	// Each union is tried on each object once, however many branches around it are tried. That
	// keeps nested unions from taking exponential time.
	key := choiceKey{t, i, e.relaxed}
	chosen, known := e.choices[key]
	if !known {
		if chosen = e.choose(t, candidates, tag, i); !e.spend(0) {
			return stop
		}
		if e.trying && c == objectClass {
			if e.choices == nil {
				e.choices = map[choiceKey]choice{}
			}
			e.choices[key] = chosen
		}
	}
	switch {
	case e.limit != "":
		return stop
	case chosen.rival >= 0:
		return e.ambiguous(t.Branches[chosen.branch], t.Branches[chosen.rival], i)
	case chosen.branch < 0:
		return e.noBranch(t, candidates, tag, i)
	case e.trying:
		return chosen.end
	case chosen.tagged:
		return e.tagged(t, chosen.branch, i)
	}
	e.long(int64(chosen.branch))
	return e.value(t.Branches[chosen.branch], i)
}

// choose tries the ways to read a value, from those that lose nothing to those that may.
func (e *Encoder) choose(t *Type, candidates []int, tag, i int) choice {
	if e.dialect == defaultJSON { // a default belongs to the first branch that it fits
		candidates = slices.Sorted(slices.Values(candidates))
	}
	if len(candidates) > 16 { // a trial that fails may have read the whole value
		e.spend((e.skipIf(true, i) - i) / 16 * len(candidates))
	}
	relaxed := e.relaxed
	chosen := e.first(t, candidates, i, false)
	if chosen.branch < 0 && tag >= 0 {
		if end := e.trial(relaxed, false, func() int { return e.tagged(t, tag, i) }); end >= 0 {
			return choice{branch: tag, rival: -1, tagged: true, end: end}
		}
		if e.onlyTag(t, candidates, i) {
			return chosen // or a relaxed reading would drop the tag, and the whole value with it
		}
	}
	if chosen.branch >= 0 || !relaxed {
		return chosen
	}
	// Almost any record fits once enough is dropped, so only the likeliest may drop anything.
	if likely := e.likeliest(t, candidates, i); likely != nil {
		candidates = slices.DeleteFunc(slices.Clone(candidates), func(n int) bool {
			return t.Branches[n].Kind == Record && t.Branches[n] != likely
		})
	}
	return e.first(t, candidates, i, true)
}

// first returns the first candidate that takes the value exactly, or else the closest float.
func (e *Encoder) first(t *Type, candidates []int, i int, relaxed bool) choice {
	chosen, record := noChoice, -1
	for _, n := range candidates {
		branch := t.Branches[n]
		if chosen.branch >= 0 && (branch.Kind != Record || e.dialect == defaultJSON) {
			continue
		}
		end := e.trial(relaxed, e.dialect == plainJSON && branch.Kind <= Double, func() int { return e.value(branch, i) })
		switch {
		case end < 0:
			continue
		case branch.Kind == Record && record >= 0:
			return choice{branch: record, rival: n}
		case branch.Kind == Record:
			record = n
		}
		if chosen.branch < 0 {
			chosen.branch, chosen.end = n, end
		}
	}
	for _, kind := range [...]Kind{Double, Float} {
		for _, n := range candidates {
			if chosen.branch < 0 && t.Branches[n].Kind == kind {
				if end := e.trial(relaxed, false, func() int { return e.value(t.Branches[n], i) }); end >= 0 {
					chosen.branch, chosen.end = n, end
				}
			}
		}
	}
	return chosen
}

// trial runs encode and undoes all that it did.
func (e *Encoder) trial(relaxed, exact bool, encode func() int) int {
	if !e.spend(4) {
		return stop
	}
	size, spans, depth := len(e.out), len(e.spans), e.depth
	wasRelaxed, wasTrying := e.relaxed, e.trying
	e.relaxed, e.trying, e.exact = relaxed, true, exact
	end := encode()
	e.spend(len(e.out) - size)
	e.relaxed, e.trying, e.exact = wasRelaxed, wasTrying, false
	e.out, e.spans, e.depth = e.out[:size], e.spans[:spans], depth
	return end
}

// tagged reads the object at i, whose first member names a branch.
func (e *Encoder) tagged(t *Type, branch, i int) int {
	end, _ := jsonscan.String(e.src, jsonscan.Space(e.src, i+1))
	if end = jsonscan.Colon(e.src, end); end < 0 {
		return end
	}
	return e.taggedValue(t, branch, i, end)
}

// taggedValue goes on from where the value starts in the object at i.
func (e *Encoder) taggedValue(t *Type, branch, i, value int) int {
	if e.depth >= jsonscan.MaxDepth {
		return stop
	}
	e.trail[e.depth] = tagStep
	e.depth++
	e.long(int64(branch))
	end := e.value(t.Branches[branch], value)
	if end < 0 {
		return end
	}
	e.depth--
	end, more := jsonscan.Next(e.src, end, '}')
	if more {
		return e.refuse(i, CodeWrongType, func() string {
			return "an object that names a branch of " + t.String() + " must have that one member and no other"
		})
	}
	return end
}

// onlyTag reports whether the object at i has one member, which no candidate has a place for.
func (e *Encoder) onlyTag(t *Type, candidates []int, i int) bool {
	name, end, _ := e.content(jsonscan.Space(e.src, i+1))
	for _, n := range candidates {
		if branch := t.Branches[n]; branch.Kind == Map || branch.names.find(name) >= 0 {
			return false
		}
	}
	if end = jsonscan.Colon(e.src, end); end >= 0 {
		end = e.skipIf(true, end)
	}
	return jsonscan.At(e.src, jsonscan.Space(e.src, end)) == '}'
}

// noBranch reports the faults of a value against the branch that it was most likely meant for.
func (e *Encoder) noBranch(t *Type, candidates []int, tag, i int) int {
	if e.trying || !e.explain && !e.relaxed {
		return stop
	}
	if tag >= 0 && e.onlyTag(t, candidates, i) {
		return e.tagged(t, tag, i)
	}
	if likely := e.likeliest(t, candidates, i); likely != nil {
		faults := e.faults
		if end := e.value(likely, i); end < 0 || e.faults > faults {
			return end
		}
	}
	return e.wrongType(t, i)
}

// likeliest returns the only candidate, or the record that has the most of an object's members.
func (e *Encoder) likeliest(t *Type, candidates []int, i int) (likely *Type) {
	if len(candidates) == 1 {
		return t.Branches[candidates[0]]
	}
	end := e.skipIf(true, i)
	if end < 0 || e.src[i] != '{' {
		return nil
	}
	var names [][]byte
	_ = jsonscan.Members(e.src[i:end], func(name, _ []byte) bool { // checked just above
		names = append(names, name)
		return len(names) < 32
	})
	most := 0
	for _, n := range candidates {
		known := 0
		for _, name := range names {
			if t.Branches[n].names.find(name) >= 0 {
				known++
			}
		}
		if known > most {
			likely, most = t.Branches[n], known
		} else if known == most {
			likely = nil
		}
	}
	return likely
}

func (e *Encoder) ambiguous(a, b *Type, i int) int {
	return e.refuse(i, CodeAmbiguous, func() string {
		return "the object fits both " + a.Name + " and " + b.Name + `: say which, as in {"` + a.Name + `": {...}}`
	})
}

func (e *Encoder) untagged(t *Type, i int) int {
	return e.refuse(i, CodeWrongType, func() string {
		tags := list(len(t.Branches), func(n int) string { return t.Branches[n].tag() })
		return "expected an object that names one of the branches (" + tags + "), as avro-json has it, got " + e.describe(i)
	})
}
