// Package jsonedit reads and changes JSON text by path. It copies what it does not touch byte for
// byte, so numbers keep every digit. Its input is valid JSON with no space around it.
package jsonedit

import (
	"fmt"
	"strconv"
	"strings"

	"headgate/internal/jsonscan"
)

// Path is a list of member names. In an array, a name of digits is an index.
type Path []string

// Parse reads a path such as a.b, items[0].price or a["name.with.dots"].
func Parse(text string) (Path, error) {
	var path Path
	for rest := text; ; {
		name, after, ok := cutSegment(rest, len(path) == 0)
		if !ok || len(path) == jsonscan.MaxDepth {
			return nil, fmt.Errorf(`%.64q is not a path such as a.b, a[0] or a["b.c"]`, text)
		}
		path, rest = append(path, name), after
		if rest == "" {
			return path, nil
		}
	}
}

func cutSegment(text string, first bool) (name, rest string, ok bool) {
	if inside, bracket := strings.CutPrefix(text, "["); bracket {
		if quoted, err := strconv.QuotedPrefix(inside); err == nil {
			name, _ = strconv.Unquote(quoted)
			rest, ok = strings.CutPrefix(inside[len(quoted):], "]")
			return name, rest, ok
		}
		name, rest, ok = strings.Cut(inside, "]")
		return name, rest, ok && index(name) >= 0
	}
	if !first {
		if text, ok = strings.CutPrefix(text, "."); !ok {
			return "", "", false
		}
	}
	end := strings.IndexAny(text, ".[]")
	if end < 0 {
		end = len(text)
	}
	return text[:end], text[end:], end > 0
}

// index returns the array index that name spells, or -1.
func index(name string) int {
	i, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return -1
	}
	return int(i)
}

func (p Path) String() string {
	var b strings.Builder
	for i, name := range p {
		switch {
		case i > 0 && index(name) >= 0:
			b.WriteString("[" + name + "]")
		case name == "" || strings.ContainsAny(name, ".[]"):
			b.WriteString("[" + strconv.Quote(name) + "]")
		case i > 0:
			b.WriteString("." + name)
		default:
			b.WriteString(name)
		}
	}
	return b.String()
}
