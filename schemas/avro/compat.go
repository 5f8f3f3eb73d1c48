package avro

import (
	"fmt"
	"slices"
	"strings"
)

const maxBreaks = 100

// Breaks returns why reader cannot read all that writer can write, each cause after its path, or
// nothing if it can. The rules are the specification's for schema resolution; besides, a change of
// a decimal's scale or of a time's unit is a break, because the same bytes would mean another value.
func Breaks(reader, writer *Schema) []string {
	var texts []string
	for _, b := range (comparison{}).compare(reader.root, writer.root) {
		var path strings.Builder
		for ; b.inner != nil; b = b.inner {
			path.WriteString(b.text)
		}
		where := strings.TrimPrefix(path.String(), ".")
		if where == "" {
			where = "(root)"
		}
		texts = append(texts, where+": "+b.text)
	}
	return texts
}

// breach is a step of a path with the rest in inner, or else the cause at the path's end.
type breach struct {
	text  string
	inner *breach
}

func breachf(format string, args ...any) []*breach {
	return []*breach{{text: fmt.Sprintf(format, args...)}}
}

func appendUnder(all []*breach, step string, found []*breach) []*breach {
	for _, b := range found[:min(len(found), maxBreaks-len(all))] {
		all = append(all, &breach{step, b})
	}
	return all
}

// comparison remembers each pair of named types, reader first. One still in progress has no
// breaks, which ends recursion.
type comparison map[[2]*Type][]*breach

func (c comparison) compare(r, w *Type) (found []*breach) {
	switch {
	case w.Kind == Union:
		for _, branch := range w.Branches {
			found = appendUnder(found, "", c.compare(r, branch))
		}
		return found
	case r.Kind == Union:
		return c.compareBranches(r, w)
	case !resolves(r, w) && r.Kind == w.Kind:
		return breachf("the reader's %s %s has neither the name nor an alias of the writer's %s", r.Kind, r.Name, w.Name)
	case !resolves(r, w):
		return breachf("the reader's %s cannot read the writer's %s", r, w)
	case r.Items != nil:
		return appendUnder(nil, "[]", c.compare(r.Items, w.Items))
	case r.Kind == Fixed && r.Size != w.Size:
		return breachf("the size of fixed %s is %d for the reader and %d for the writer", r.Name, r.Size, w.Size)
	case r.Kind != Record && r.Kind != Enum:
		return changedMeaning(r, w)
	}
	pair := [2]*Type{r, w}
	found, known := c[pair]
	if !known {
		c[pair] = nil
		found = append(c.compareFields(r, w), compareSymbols(r, w)...)
		c[pair] = found
	}
	return found
}

// resolves reports whether r is of a kind and name to read w, without looking inside them.
func resolves(r, w *Type) bool {
	switch r.Kind {
	case w.Kind:
		return r.ShortName() == w.ShortName() || slices.Contains(r.Aliases, w.Name)
	case Bytes, String:
		return w.Kind == Bytes || w.Kind == String
	default:
		return Int <= w.Kind && w.Kind < r.Kind && r.Kind <= Double
	}
}

func changedMeaning(r, w *Type) []*breach {
	switch {
	case r.unit != 0 && w.unit != 0 && r.unit != w.unit:
		return breachf("the time unit differs: the reader has %s and the writer %s", r, w)
	case r.Logical == Decimal && w.Logical == Decimal && r.Scale != w.Scale:
		return breachf("the decimal's scale is %d for the reader and %d for the writer", r.Scale, w.Scale)
	case r.isDecimal() && w.isDecimal() && r.Logical != w.Logical:
		return breachf("the reader's %s and the writer's %s keep their scale in different ways", r, w)
	}
	return nil
}

func (c comparison) compareBranches(r, w *Type) (found []*breach) {
	// A reader takes the branch of the writer's own type, even if a promotion would keep the meaning.
	if n := r.names.find([]byte(w.tag())); n >= 0 {
		own := r.Branches[n]
		if found = c.compare(own, w); found == nil || changedMeaning(own, w) != nil {
			return found
		}
	}
	for _, branch := range r.Branches {
		if resolves(branch, w) {
			if found = c.compare(branch, w); found == nil {
				return nil
			}
		}
	}
	if found == nil {
		return breachf("the reader's union %s has no branch for the writer's %s", r, w)
	}
	return found
}

func (c comparison) compareFields(r, w *Type) (found []*breach) {
	for n := range r.Fields {
		f := &r.Fields[n]
		var sources []*Field
		for _, name := range append([]string{f.Name}, f.Aliases...) {
			if source := w.Field(name); source != nil && source.Name == name && !slices.Contains(sources, source) {
				sources = append(sources, source)
			}
		}
		var inner []*breach
		switch {
		case len(sources) > 1:
			inner = breachf("by its aliases, the reader's field matches both %s and %s of the writer", sources[0].Name, sources[1].Name)
		case len(sources) == 1:
			inner = c.compare(f.Type, sources[0].Type)
		case f.Default == nil:
			inner = breachf("the reader's field has no default, and the writer lacks it")
		}
		found = appendUnder(found, "."+f.Name, inner)
	}
	return found
}

func compareSymbols(r, w *Type) []*breach {
	if r.Kind != Enum || r.names.find([]byte(r.Property("default"))) >= 0 {
		return nil
	}
	missing := slices.DeleteFunc(slices.Clone(w.Symbols), func(s string) bool { return r.names.find([]byte(s)) >= 0 })
	if len(missing) == 0 {
		return nil
	}
	return breachf("the reader's enum %s has no default, and lacks the writer's symbols %s",
		r.Name, list(len(missing), func(n int) string { return missing[n] }))
}
