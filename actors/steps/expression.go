package steps

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"headgate/actors/steps/internal/option"
	"headgate/internal/jsonedit"
	"headgate/protocol"
)

// maxExpression is the longest expression, in bytes.
const maxExpression = 8 << 10

// expression is a compiled expr-lang program that pays for its work from a budget.
type expression struct {
	program *vm.Program
	length  int           // of the source
	only    protocol.Path // set if the expression is one path and nothing else
	readsOp bool
}

func compileExpression(name, source string, options ...expr.Option) (*expression, error) {
	x, err := compileGuarded(source, options)
	if located, ok := errors.AsType[*file.Error](err); ok {
		err = fmt.Errorf("%s, at line %d, column %d of the expression", located.Message, located.Line, located.Column+1)
	}
	if err != nil {
		return nil, protocol.OptionError(name, "%v", err)
	}
	return x, nil
}

func compileCondition(name, source string) (*expression, error) {
	return compileExpression(name, source, expr.AsBool())
}

// compileWhen compiles an optional condition. A nil expression always holds.
func compileWhen(source string) (x *expression, err error) {
	if source != "" {
		x, err = compileCondition("when", source)
	}
	return x, err
}

func compileGuarded(source string, options []expr.Option) (*expression, error) {
	if strings.TrimSpace(source) == "" || len(source) > maxExpression {
		return nil, fmt.Errorf("give an expression of 1 to %d bytes", maxExpression)
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, err
	}
	if err := vet(&tree.Node); err != nil {
		return nil, err
	}
	// The guards hide types, so the expression is checked as it was written first. The optimizer
	// stays off, since it would evaluate constants with no budget.
	if _, err := expr.Compile(source, append(options, expr.Optimize(false))...); err != nil {
		return nil, err
	}
	g := guard{
		length: len(source), paths: map[ast.Node]*protocol.Path{},
		became: map[ast.Node]ast.Node{}, settled: map[*ast.Node]bool{},
	}
	program, err := expr.Compile(source, expr.Optimize(false), expr.Patch(&g), expr.Function(guardCall, callGuarded))
	if err = errors.Join(g.err, err); err != nil {
		return nil, err
	}
	x := &expression{program: program, length: len(source)}
	for _, path := range g.paths {
		if err := option.CheckRoot(*path); err != nil {
			return nil, err
		}
		x.readsOp = x.readsOp || slices.Equal(*path, protocol.Path{"op"})
	}
	if path := g.paths[program.Node()]; path != nil {
		x.only = *path
	}
	return x, nil
}

func (x *expression) run(b *batch, e *protocol.Event) (any, error) {
	s := &b.scope
	s.event, s.metadata, s.work = e, b.metadata, b.allowance()
	before := s.work
	result, err := s.machine.Run(x.program, s)
	b.work -= before - max(s.work, 0) + x.length
	switch {
	case s.work < 0:
		return nil, errTooMuchWork
	case err != nil:
		if located, ok := errors.AsType[*file.Error](err); ok {
			err = fmt.Errorf("%.200s, at column %d of the expression", located.Message, located.Column+1)
		}
		if s.missing != nil {
			err = problemAt(s.missing, fmt.Errorf("is missing or null: %w", err))
		}
	}
	s.missing = nil
	return result, err
}

// holds evaluates a condition. A delete has no record to judge, and must reach wherever its key's
// records went, so it meets every condition that does not ask for op.
func (x *expression) holds(b *batch, e *protocol.Event) (bool, error) {
	if x == nil || e.Op == protocol.Delete && !x.readsOp {
		return true, nil
	}
	result, err := x.run(b, e)
	if err != nil {
		return false, err
	}
	holds, ok := result.(bool)
	if !ok {
		text, _ := jsonedit.Encode(result)
		return false, fmt.Errorf("the condition gave %s, not true or false", jsonedit.KindOf(text))
	}
	return holds, nil
}

// json evaluates the expression to JSON text. A lone path gives its text exactly.
func (x *expression) json(b *batch, e *protocol.Event) ([]byte, error) {
	if x.only != nil {
		if value, ok := e.Lookup(x.only, b.metadata); ok {
			return value, nil
		}
	}
	result, err := x.run(b, e)
	if err != nil {
		return nil, err
	}
	text, err := jsonedit.Encode(result)
	if err != nil {
		return nil, fmt.Errorf("the expression's result has no JSON form: %w", err)
	}
	return text, nil
}
