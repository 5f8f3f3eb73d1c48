package jinja

import (
	"html"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"headgate/internal/jsonedit"
)

// function is a filter or a method.
type function struct {
	parameters []local // with their defaults
	do         func(r *renderer, value any, args []any) any
}

// required is the default of a parameter that has none.
var required any = undefined("")

func plain(do func(r *renderer, value any) any) function {
	return function{do: func(r *renderer, value any, _ []any) any { return do(r, value) }}
}

// textual makes a filter of a function whose result is at most five times as long as its argument.
func textual(change func(string) string) function {
	return plain(func(r *renderer, value any) any {
		text := r.text(value)
		r.pay(4 * len(text))
		return change(text)
	})
}

func affix(has func(s, affix string) bool) function {
	return function{[]local{{"text", required}}, func(r *renderer, value any, args []any) any {
		return has(r.text(value), r.text(args[0]))
	}}
}

var (
	wordPattern = regexp.MustCompile(`[^-\s({\[<]+`)
	pathEscapes = strings.NewReplacer("+", "%20", "%2F", "/")

	fallback = function{[]local{{"default_value", ""}, {"boolean", false}}, func(r *renderer, value any, args []any) any {
		if !isDefined(r, value) || r.truth(args[1]) && !r.truth(value) {
			return args[0]
		}
		return value
	}}
	length = plain(func(r *renderer, value any) any {
		if kindOf(value) == jsonedit.String {
			return utf8.RuneCountInString(r.text(value))
		}
		return len(r.items(value))
	})
	replace = function{[]local{{"old", required}, {"new", required}}, func(r *renderer, value any, args []any) any {
		text, from, to := r.text(value), r.text(args[0]), r.text(args[1])
		r.pay(strings.Count(text, from) * len(to))
		return strings.ReplaceAll(text, from, to)
	}}
	pairs = plain(func(r *renderer, value any) any {
		return r.mapMembers(value, func(name string, member any) any { return r.newList([]any{name, member}) })
	})
)

var filters = map[string]function{
	"default": fallback, "d": fallback, "length": length, "count": length, "replace": replace, "items": pairs,
	"upper": textual(strings.ToUpper), "lower": textual(strings.ToLower), "trim": textual(strings.TrimSpace),
	"escape": textual(html.EscapeString), "e": textual(html.EscapeString), "capitalize": textual(capitalize),
	"title":     textual(func(s string) string { return wordPattern.ReplaceAllStringFunc(s, capitalize) }),
	"urlencode": textual(func(s string) string { return pathEscapes.Replace(url.QueryEscape(s)) }),
	"string":    plain(func(r *renderer, value any) any { return r.text(value) }),
	"tojson":    plain(func(r *renderer, value any) any { return string(r.appendJSON(nil, value)) }),
	"list":      plain(func(r *renderer, value any) any { return r.newList(r.items(value)) }),
	"first":     plain(func(r *renderer, value any) any { return r.index(value, 0) }),
	"last":      plain(func(r *renderer, value any) any { return r.index(value, -1) }),
	"min":       plain(func(r *renderer, value any) any { return r.index(r.sorted(value), 0) }),
	"max":       plain(func(r *renderer, value any) any { return r.index(r.sorted(value), -1) }),
	"sort":      plain((*renderer).sorted),
	"reverse": plain(func(r *renderer, value any) any {
		items := r.items(value)
		slices.Reverse(items)
		return r.like(value, items)
	}),
	"sum": plain(func(r *renderer, value any) any {
		var total any = 0
		for _, item := range r.items(value) {
			total = r.operate("+", total, item)
		}
		return total
	}),
	"abs": plain(func(r *renderer, value any) any {
		if r.compare(value, 0) < 0 {
			return r.operate("-", 0, value)
		}
		return value
	}),
	"join": {[]local{{"d", ""}}, func(r *renderer, value any, args []any) any {
		return r.join(r.items(value), r.text(args[0]))
	}},
	"map": {[]local{{"attribute", required}}, func(r *renderer, value any, args []any) any {
		items := r.items(value)
		for i := range items {
			items[i] = r.index(items[i], args[0])
		}
		return r.newList(items)
	}},
	"int": {[]local{{"default", 0}}, func(r *renderer, value any, args []any) any {
		text := strings.TrimSpace(r.text(value))
		if i, err := strconv.Atoi(text); err == nil {
			return i
		}
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return toInt(f)
		}
		return args[0]
	}},
	"float": {[]local{{"default", 0.0}}, func(r *renderer, value any, args []any) any {
		if f, err := strconv.ParseFloat(strings.TrimSpace(r.text(value)), 64); err == nil {
			return f
		}
		return args[0]
	}},
	"round": {[]local{{"precision", 0}}, func(r *renderer, value any, args []any) any {
		f, _, whole := r.number(value)
		places := r.integer(args[0])
		if places < 0 || places > 17 {
			failf("round takes 0 to 17 places")
		}
		if whole {
			return value
		}
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'f', places, 64), 64)
		return f
	}},
}

var methods = map[string]function{
	"upper": filters["upper"], "lower": filters["lower"], "strip": filters["trim"], "replace": replace,
	"startswith": affix(strings.HasPrefix), "endswith": affix(strings.HasSuffix), "items": pairs,
	"keys": filters["list"],
	"values": plain(func(r *renderer, value any) any {
		return r.mapMembers(value, func(_ string, member any) any { return member })
	}),
	"get": {[]local{{"key", required}, {"default", nil}}, func(r *renderer, value any, args []any) any {
		return fallback.do(r, r.index(value, args[0]), []any{args[1], false})
	}},
	"split": {[]local{{"sep", required}}, func(r *renderer, value any, args []any) any {
		var parts []any
		for part := range strings.SplitSeq(r.text(value), r.text(args[0])) {
			r.pay(0)
			parts = append(parts, part)
		}
		return r.newList(parts)
	}},
}

var tests = map[string]func(r *renderer, value any) bool{
	"defined":   isDefined,
	"undefined": func(r *renderer, value any) bool { return !isDefined(r, value) },
	"none":      is(jsonedit.Null), "boolean": is(jsonedit.Boolean), "number": is(jsonedit.Number),
	"string": is(jsonedit.String), "mapping": is(jsonedit.Object),
	"even": func(r *renderer, value any) bool { return r.integer(value)%2 == 0 },
	"odd":  func(r *renderer, value any) bool { return r.integer(value)%2 != 0 },
}

func isDefined(r *renderer, value any) bool {
	r.pay(0)
	_, missing := value.(undefined)
	return !missing
}

func is(kind jsonedit.Kind) func(*renderer, any) bool {
	return func(r *renderer, value any) bool { return isDefined(r, value) && kindOf(value) == kind }
}

func capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + strings.ToLower(s[size:])
}

// sorted orders numbers by size and, as Jinja does, strings without regard to case.
func (r *renderer) sorted(value any) any {
	fold := func(item any) any {
		if kindOf(item) == jsonedit.String {
			return strings.ToLower(r.text(item))
		}
		return item
	}
	items := r.items(value)
	slices.SortStableFunc(items, func(a, b any) int { return r.compare(fold(a), fold(b)) })
	return r.newList(items)
}

func (r *renderer) mapMembers(value any, change func(name string, member any) any) array {
	members, ok := value.(object)
	if !ok {
		failf("expected an object, got %s", kindOf(value))
	}
	var items []any
	r.members(members, func(name string, member any) { items = append(items, change(name, member)) })
	return r.newList(items)
}
