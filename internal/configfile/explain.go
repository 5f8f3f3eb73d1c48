package configfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"headgate/protocol"
)

// minSecretLength is the shortest variable that is masked in messages. Masking shorter ones would
// garble the words around them.
const minSecretLength = 6

// Explain joins errors into one. Each problem is given the line of its path, in the file's order,
// and the values of variables are masked. A nil File only joins them.
func (f *File) Explain(errs ...error) error {
	if f == nil {
		return errors.Join(errs...)
	}
	var found []*located
	blamed := map[string]int{} // by path, the first of errs that has a problem there
	for i, err := range errs {
		for _, e := range f.locate(err) {
			// A value that could not be read is also missing or wrong to whatever looks at it later.
			first, seen := blamed[e.path]
			if !seen {
				blamed[e.path], first = i, i
			}
			if first == i || e.path == "" {
				found = append(found, e)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *located) int { return cmp.Compare(a.line, b.line) })
	joined := make([]error, len(found))
	for i, e := range found {
		joined[i] = e
	}
	return errors.Join(joined...)
}

// located is a problem with its place in the file.
type located struct {
	cause      error
	path, text string
	line       int
}

func (e *located) Error() string { return e.text }
func (e *located) Unwrap() error { return e.cause }

func (f *File) locate(err error) []*located {
	var found []*located
	for _, cause := range protocol.Causes(err) {
		if e, ok := errors.AsType[*located](cause); ok {
			found = append(found, e)
			continue
		}
		e := &located{cause: cause, text: f.mask(cause.Error())}
		if p, ok := errors.AsType[*protocol.Problem](cause); ok {
			e.path = p.Path
		}
		// A field that is missing has no line, so take that of the nearest thing around it.
		for at := e.path; at != "" && e.line == 0; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
			e.line = f.lines[at]
		}
		if e.line > 0 {
			e.text = fmt.Sprintf("%s:%d: %s", f.name, e.line, e.text)
		}
		found = append(found, e)
	}
	return found
}

func (f *File) mask(text string) string {
	var names, pairs []string
	for name, value := range f.variables {
		if len(value) >= minSecretLength {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(len(f.variables[b]), len(f.variables[a])) })
	for _, name := range names {
		value, mask := f.variables[name], "${"+name+"}"
		quoted := fmt.Sprintf("%.64q", value) // as messages quote a value
		pairs = append(pairs, value, mask, quoted[1:len(quoted)-1], mask)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
