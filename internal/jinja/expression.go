package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// expression computes a value. The methods that parse one go from the loosest binding to the
// tightest.
type expression func(*renderer) any

func constant(value any) expression {
	return func(r *renderer) any {
		r.pay(0)
		return value
	}
}

func (p *parser) expression() expression {
	defer p.descend()()
	then := p.or()
	if !p.take("if") {
		return then
	}
	test, otherwise := p.or(), constant("")
	if p.take("else") {
		otherwise = p.expression()
	}
	return func(r *renderer) any {
		if r.truth(test(r)) {
			return then(r)
		}
		return otherwise(r)
	}
}

func (p *parser) or() expression {
	return p.logic("or", true, func() expression { return p.logic("and", false, p.not) })
}

// logic parses operands joined by word, which give the first whose truth is decisive, or the last.
func (p *parser) logic(word string, decisive bool, operand func() expression) expression {
	result := operand()
	for p.take(word) {
		left, right := result, operand()
		result = func(r *renderer) any {
			if value := left(r); r.truth(value) == decisive {
				return value
			}
			return right(r)
		}
	}
	return result
}

func (p *parser) not() expression {
	if !p.take("not") {
		return p.comparison()
	}
	defer p.descend()()
	operand := p.not()
	return func(r *renderer) any { return !r.truth(operand(r)) }
}

func (p *parser) comparison() expression {
	first := p.binary(0)
	var operators []string
	var operands []expression
	for slices.Contains([]string{"==", "!=", "<", "<=", ">", ">=", "in", "not"}, p.peek()) {
		operator := p.next()
		if operator == "not" {
			p.expect("in")
		}
		operators, operands = append(operators, operator), append(operands, p.binary(0))
	}
	if operators == nil {
		return first
	}
	return func(r *renderer) any {
		left := first(r)
		for i, operator := range operators {
			right := operands[i](r)
			if !r.relates(operator, left, right) {
				return false
			}
			left = right
		}
		return true
	}
}

var levels = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}}

func (p *parser) binary(level int) expression {
	if level == len(levels) {
		return p.filtered(p.signed())
	}
	result := p.binary(level + 1)
	for slices.Contains(levels[level], p.peek()) {
		left, operator, right := result, p.next(), p.binary(level+1)
		result = func(r *renderer) any { return r.operate(operator, left(r), right(r)) }
	}
	return result
}

func (p *parser) signed() expression {
	if !p.take("-") {
		return p.postfix(p.primary())
	}
	defer p.descend()()
	operand := p.signed()
	return func(r *renderer) any { return r.operate("-", 0, operand(r)) }
}

func (p *parser) filtered(result expression) expression {
	for {
		operand := result
		switch {
		case p.take("|"):
			result = p.call(operand, "filter", filters, p.name())
		case p.take("is"):
			negated, name := p.take("not"), p.name()
			test := tests[name]
			if test == nil {
				p.failf("there is no test %q", name)
			}
			result = func(r *renderer) any { return test(r, operand(r)) != negated }
		default:
			return result
		}
	}
}

// call parses the arguments of a filter or a method.
func (p *parser) call(operand expression, kind string, table map[string]function, name string) expression {
	f, ok := table[name]
	if !ok {
		p.failf("there is no %s %q", kind, name)
	}
	args := make([]expression, len(f.parameters))
	if p.take("(") {
		p.list(")", func(i int) {
			rest := p.rest
			if keyword := p.next(); p.take("=") {
				i = slices.IndexFunc(f.parameters, func(l local) bool { return l.name == keyword })
			} else {
				p.rest = rest
			}
			if i < 0 || i >= len(args) {
				p.failf("%s takes no such argument", name)
			}
			args[i] = p.expression()
		})
	}
	for i, parameter := range f.parameters {
		if args[i] == nil && parameter.value == required {
			p.failf("%s needs the argument %s", name, parameter.name)
		} else if args[i] == nil {
			args[i] = constant(parameter.value)
		}
	}
	return func(r *renderer) any { return f.do(r, operand(r), r.each(args)) }
}

func (r *renderer) each(list []expression) []any {
	r.pay(len(list) * stepCost)
	values := make([]any, len(list))
	for i, x := range list {
		values[i] = x(r)
	}
	return values
}

// list parses items with commas between them, and the bracket after them.
func (p *parser) list(closer string, item func(i int)) {
	for i := 0; !p.take(closer); i++ {
		if item(i); p.peek() != closer {
			p.expect(",")
		}
	}
}

func (p *parser) postfix(result expression) expression {
	for {
		operand := result
		switch {
		case p.take("."):
			var key any
			if digits := len(p.rest) - len(strings.TrimLeft(p.rest, "0123456789")); digits > 0 {
				key, _ = strconv.Atoi(p.rest[:digits])
				p.rest = p.rest[digits:]
			} else if name := p.name(); p.peek() == "(" {
				result = p.call(operand, "method", methods, name)
				continue
			} else {
				key = name
			}
			result = func(r *renderer) any { return r.index(operand(r), key) }
		case p.take("["):
			result = p.subscript(operand)
			p.expect("]")
		case p.peek() == "(":
			p.failf("a template cannot call functions")
		default:
			return result
		}
	}
}

func (p *parser) subscript(operand expression) expression {
	from, to := constant(nil), constant(nil)
	if p.peek() != ":" {
		from = p.expression()
	}
	if !p.take(":") {
		return func(r *renderer) any { return r.index(operand(r), from(r)) }
	}
	if p.peek() != "]" {
		to = p.expression()
	}
	return func(r *renderer) any { return r.slice(operand(r), from(r), to(r)) }
}

func (p *parser) primary() expression {
	token := p.peek()
	switch {
	case p.take("("):
		inner := p.expression()
		p.expect(")")
		return inner
	case p.take("["):
		var items []expression
		p.list("]", func(int) { items = append(items, p.expression()) })
		return func(r *renderer) any { return r.newList(r.each(items)) }
	case len(token) > 1 && (token[0] == '"' || token[0] == '\''):
		return constant(unquote(p.next()))
	case token != "" && token[0] >= '0' && token[0] <= '9':
		return constant(numeral(p.next()))
	case !namePattern.MatchString(token):
		p.unexpected("a value")
	}
	switch p.next(); token {
	case "true", "True":
		return constant(true)
	case "false", "False":
		return constant(false)
	case "none", "None":
		return constant(nil)
	}
	if !slices.Contains(p.bound, token) && !slices.Contains(p.roots, token) {
		p.roots = append(p.roots, token)
	}
	return func(r *renderer) any { return r.variable(token) }
}
