package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"headgate/internal/jsonedit"
)

func (r *renderer) operate(operator string, left, right any) any {
	r.pay(0)
	kind := kindOf(left)
	switch {
	case operator == "~", operator == "+" && kind == jsonedit.String && kindOf(right) == kind:
		return r.text(left) + r.text(right)
	case operator == "+" && kind == jsonedit.Array && kindOf(right) == kind:
		return r.newList(append(r.items(left), r.items(right)...))
	case kind != jsonedit.Number || kindOf(right) != kind:
		failf("cannot use %s on %s and %s", operator, kind, kindOf(right))
	}
	a, i, leftWhole := r.number(left)
	b, j, rightWhole := r.number(right)
	if b == 0 && (operator == "/" || operator == "//" || operator == "%") {
		failf("division by zero")
	}
	f := operateOnFloats(operator, a, b)
	if !leftWhole || !rightWhole || operator == "/" {
		return f
	}
	n := operateOnInts(operator, i, j)
	if operator != "%" && math.Abs(f-float64(n)) > 1<<62 { // n has wrapped around
		failf("the result does not fit a 64-bit integer")
	}
	return n
}

func operateOnFloats(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	case "//":
		return math.Floor(a / b)
	}
	return a - b*math.Floor(a/b)
}

func operateOnInts(operator string, a, b int) int {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	}
	quotient, remainder := a/b, a%b
	if remainder != 0 && remainder < 0 != (b < 0) { // Python rounds down, and Go toward zero
		quotient, remainder = quotient-1, remainder+b
	}
	if operator == "//" {
		return quotient
	}
	return remainder
}

// relates is a comparison. The operator "not" stands for "not in".
func (r *renderer) relates(operator string, left, right any) bool {
	switch operator {
	case "==", "!=":
		return r.equal(left, right) == (operator == "==")
	case "in", "not":
		return r.contains(right, left) == (operator == "in")
	}
	order := r.compare(left, right)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (r *renderer) equal(left, right any) bool {
	switch kind := kindOf(left); {
	case kind != kindOf(right):
		return false
	case kind == jsonedit.Number:
		return r.compare(left, right) == 0
	case kind == jsonedit.Array:
		return slices.EqualFunc(r.items(left), r.items(right), r.equal)
	case kind == jsonedit.Object:
		names := r.items(left)
		return len(names) == len(r.items(right)) && !slices.ContainsFunc(names, func(name any) bool {
			other := r.index(right, name)
			return !isDefined(r, other) || !r.equal(r.index(left, name), other)
		})
	}
	return r.text(left) == r.text(right)
}

func (r *renderer) contains(container, item any) bool {
	if kindOf(container) == jsonedit.String {
		return strings.Contains(r.text(container), r.text(item))
	}
	return slices.ContainsFunc(r.items(container), func(each any) bool { return r.equal(each, item) })
}

func (r *renderer) compare(left, right any) int {
	r.pay(0)
	if kindOf(left) == jsonedit.String && kindOf(right) == jsonedit.String {
		return strings.Compare(r.text(left), r.text(right))
	}
	a, i, leftWhole := r.number(left)
	b, j, rightWhole := r.number(right)
	if leftWhole && rightWhole {
		return cmp.Compare(i, j)
	}
	return cmp.Compare(a, b)
}
