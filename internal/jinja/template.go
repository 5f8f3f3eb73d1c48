// Package jinja renders a subset of Jinja2 over JSON, within a budget of work. A template has no
// way to name a file, define a macro or call a function, so it is safe to take from anyone.
//
// It has {{ }}, comments, if, for, set and raw, with whitespace control; Jinja's operators apart
// from **; and the common filters and tests. Values print as JSON spells them, and numbers that
// are only printed keep every digit. Using an undefined value is an error.
package jinja

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxSource is the longest template, in bytes.
const MaxSource = 16 << 10

// ErrTooMuchWork means that a rendering has spent its budget.
var ErrTooMuchWork = errors.New("the template takes too much work")

// Template is a parsed template. It may be rendered by many goroutines at once.
type Template struct {
	body  statement
	roots []string
}

// Parse compiles a template.
func Parse(source string) (t *Template, err error) {
	if len(source) > MaxSource {
		return nil, fmt.Errorf("a template may have %d bytes at most", MaxSource)
	}
	p := &parser{source: source, rest: source}
	defer catch(&err)
	body, _ := p.block()
	return &Template{body, p.roots}, nil
}

// Roots lists the variables that the template takes from outside.
func (t *Template) Roots() []string { return t.roots }

// Render returns the template's text. root gives a variable's JSON text, or nil. What the
// rendering reads and makes is taken from work, roughly in bytes.
func (t *Template) Render(root func(name string) []byte, work *int) (text []byte, err error) {
	r := &renderer{root: root, work: *work}
	defer func() { *work = r.work }()
	defer catch(&err)
	t.body(r)
	return r.out, nil
}

// fault carries an error out of the parser or a rendering, as a panic that catch ends.
type fault struct{ error }

func failf(format string, args ...any) { panic(fault{fmt.Errorf(format, args...)}) }

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case fault:
		*err = cause.error
	default:
		panic(cause)
	}
}

type renderer struct {
	root   func(string) []byte
	work   int
	out    []byte
	locals []local
}

type local struct {
	name  string
	value any
}

// stepCost is the work of one operation, besides the text that it handles.
const stepCost = 32

func (r *renderer) pay(size int) {
	if r.work -= stepCost + size; r.work < 0 {
		panic(fault{ErrTooMuchWork})
	}
}

func (r *renderer) write(text string) {
	r.pay(len(text))
	r.out = append(r.out, text...)
}

func (r *renderer) variable(name string) any {
	r.pay(len(r.locals))
	for _, l := range slices.Backward(r.locals) {
		if l.name == name {
			return l.value
		}
	}
	if text := r.root(name); text != nil {
		return r.fromJSON(text)
	}
	return undefined(name)
}

type statement func(*renderer)

// block parses up to a tag that is one of ends, whose name it takes, or with none to the end.
func (p *parser) block(ends ...string) (body statement, end string) {
	defer p.descend()()
	var list []statement
	body = func(r *renderer) {
		for _, s := range list {
			s(r)
		}
	}
	for {
		text, opener := p.text()
		if text != "" {
			list = append(list, func(r *renderer) { r.write(text) })
		}
		switch opener {
		case "":
			if ends != nil {
				p.failf("{%% %s %%} is missing", ends[len(ends)-1])
			}
			return body, ""
		case "{#":
			p.comment()
		case "{{":
			value := p.expression()
			p.close("}}")
			list = append(list, func(r *renderer) { r.write(r.text(value(r))) })
		default:
			name := p.name()
			if slices.Contains(ends, name) {
				return body, name
			}
			list = append(list, p.tag(name))
		}
	}
}

func (p *parser) tag(name string) statement {
	switch name {
	case "if":
		return p.ifTag()
	case "for":
		return p.forTag()
	case "set":
		target := p.name()
		p.expect("=")
		value := p.expression()
		p.close("%}")
		p.bound = append(p.bound, target)
		return func(r *renderer) { r.locals = append(r.locals, local{target, value(r)}) }
	case "raw":
		p.close("%}")
		text := p.raw()
		return func(r *renderer) { r.write(text) }
	}
	p.failf("the tag %q is not available here: there are if, for, set and raw", name)
	return nil
}

func (p *parser) ifTag() statement {
	test := p.expression()
	p.close("%}")
	then, end := p.block("elif", "else", "endif")
	var otherwise statement
	if end == "elif" {
		otherwise = p.ifTag()
	} else {
		otherwise = p.elseBlock(end, "endif")
	}
	return func(r *renderer) {
		if r.truth(test(r)) {
			then(r)
		} else {
			otherwise(r)
		}
	}
}

// elseBlock finishes a statement after the name of its else tag or of its last tag.
func (p *parser) elseBlock(name, last string) statement {
	if p.close("%}"); name == last {
		return func(*renderer) {}
	}
	body, _ := p.block(last)
	p.close("%}")
	return body
}

func (p *parser) forTag() statement {
	names := []string{p.name()}
	for p.take(",") {
		names = append(names, p.name())
	}
	p.expect("in")
	source := p.or()
	outer := len(p.bound)
	p.bound = append(append(p.bound, names...), "loop")
	keep := constant(true)
	if p.take("if") {
		keep = p.or()
	}
	p.close("%}")
	body, end := p.block("else", "endfor")
	p.bound = p.bound[:outer]
	otherwise := p.elseBlock(end, "endfor")
	return func(r *renderer) {
		depth := len(r.locals)
		var items []any
		for _, item := range r.items(source(r)) {
			if r.bind(names, item); r.truth(keep(r)) {
				items = append(items, item)
			}
			r.locals = r.locals[:depth]
		}
		for i, item := range items {
			r.bind(names, item)
			r.locals = append(r.locals, local{"loop", loop{i, len(items)}})
			body(r)
			r.locals = r.locals[:depth]
		}
		if len(items) == 0 {
			otherwise(r)
		}
	}
}

func (r *renderer) bind(names []string, item any) {
	values := []any{item}
	if len(names) > 1 {
		if values = r.items(item); len(values) != len(names) {
			failf("cannot unpack %d values into %s", len(values), strings.Join(names, ", "))
		}
	}
	for i, name := range names {
		r.locals = append(r.locals, local{name, values[i]})
	}
}
