package avro

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"headgate/internal/jsonscan"
)

// Standalone returns the schema with the types of its references written out where first used.
func (s *Schema) Standalone() string {
	if !s.references {
		return s.text
	}
	return s.Normalized()
}

// Normalized returns a standalone text that two schemas share if they differ only in white space,
// the order of attributes and the way names are qualified. Defaults, docs and properties count.
func (s *Schema) Normalized() string {
	w := schemaWriter{written: map[string]bool{}}
	w.write(s.root, "")
	return string(w.out)
}

// definition returns a named type's own text, with other named types by name only.
func definition(t *Type) string {
	w := schemaWriter{written: map[string]bool{}, shallow: true}
	w.write(t, "")
	return string(w.out)
}

type schemaWriter struct {
	out     []byte
	written map[string]bool
	shallow bool
}

func (w *schemaWriter) text(s string) { w.out = append(w.out, s...) }

func (w *schemaWriter) quote(s string) { w.out = jsonscan.AppendString(w.out, s) }

func (w *schemaWriter) each(count int, item func(n int)) {
	w.text("[")
	for n := range count {
		if n > 0 {
			w.text(",")
		}
		item(n)
	}
	w.text("]")
}

func (w *schemaWriter) write(t *Type, namespace string) {
	switch {
	case t.Kind == Union:
		w.each(len(t.Branches), func(n int) { w.write(t.Branches[n], namespace) })
		return
	case t.Kind <= String && len(t.attributes) == 0,
		t.Name != "" && (w.written[t.Name] || w.shallow && len(w.written) > 0):
		if t.Name != "" && w.written[namespace+"."+t.Name] && t.namespace() == "" {
			w.quote("." + t.Name) // or it would mean its namesake in the namespace
		} else {
			w.quote(t.tag())
		}
		return
	}
	w.text(`{"type":"` + t.Kind.String() + `"`)
	if t.Name != "" {
		w.written[t.Name] = true
		w.text(`,"name":`)
		w.quote(t.ShortName())
		if t.namespace() != namespace {
			namespace = t.namespace()
			w.text(`,"namespace":`)
			w.quote(namespace)
		}
	}
	switch t.Kind {
	case Record:
		w.text(`,"fields":`)
		w.each(len(t.Fields), func(n int) {
			f := &t.Fields[n]
			w.text(`{"name":`)
			w.quote(f.Name)
			w.text(`,"type":`)
			w.write(f.Type, namespace)
			w.finish(f.attributes, f.Aliases, "")
		})
	case Enum:
		w.text(`,"symbols":`)
		w.each(len(t.Symbols), func(n int) { w.quote(t.Symbols[n]) })
	case Array:
		w.text(`,"items":`)
		w.write(t.Items, namespace)
	case Map:
		w.text(`,"values":`)
		w.write(t.Items, namespace)
	case Fixed:
		w.text(`,"size":` + strconv.Itoa(t.Size))
	default:
	}
	w.finish(t.attributes, t.Aliases, namespace)
}

func (w *schemaWriter) finish(attributes map[string]any, aliases []string, namespace string) {
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		w.text(",")
		w.quote(name)
		w.text(":")
		w.out = append(w.out, marshal(attributes[name])...)
	}
	if len(aliases) > 0 {
		aliases = slices.Sorted(slices.Values(aliases))
		w.text(`,"aliases":`)
		w.each(len(aliases), func(n int) {
			if namespace != "" && !strings.Contains(aliases[n], ".") {
				aliases[n] = "." + aliases[n] // or it would be read as being in the namespace
			}
			w.quote(aliases[n])
		})
	}
	w.text("}")
}

// marshal writes a tree of JSON values, with the members of its objects sorted.
func marshal(node any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(node) // such a tree always encodes
	return bytes.TrimSpace(text.Bytes())
}
