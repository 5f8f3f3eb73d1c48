package steps

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"headgate/protocol"
)

// The functions and methods that an expression may call. None of them reads a file.
var (
	functions = strings.Fields(`all any none one filter map find findIndex findLast findLastIndex count
		sum reduce sortBy sort reverse uniq concat flatten first last take get keys values len type
		abs ceil floor round max min mean median int float string trim trimPrefix trimSuffix upper
		lower split replace join indexOf lastIndexOf hasPrefix hasSuffix toJSON fromJSON toBase64
		fromBase64 now date duration`)
	methods = strings.Fields(`Unix UnixMilli UTC Format Year Day Hour Minute Seconds Milliseconds`)
)

// maxPattern is the most instructions that a regular expression may compile to.
const maxPattern = 10_000

// maxNodes bounds an expression's tree. The parser shares the middle of a < b < c between two
// comparisons, so a short text can have a tree of any size.
const maxNodes = 5000

// vet refuses the parts of the language whose work cannot be bounded.
func vet(tree *ast.Node) (err error) {
	var v vetter
	defer func() {
		if v.nodes > maxNodes && recover() != nil {
			err = errors.New("the expression is too large")
		}
	}()
	ast.Walk(tree, &v)
	return v.err
}

type vetter struct {
	nodes int
	err   error
}

// Visit implements [ast.Visitor].
func (v *vetter) Visit(node *ast.Node) {
	if v.nodes++; v.nodes > maxNodes {
		panic(v) // a walk has no other way to stop
	}
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		v.err = errors.New("let is not available: set a path under tmp in an earlier step")
	case *ast.BuiltinNode:
		if !slices.Contains(functions, n.Name) {
			v.err = fmt.Errorf("the function %s is not available", n.Name)
		} else if n.Name == "date" && len(n.Arguments) > 2 || n.Name == "now" && len(n.Arguments) > 0 {
			v.err = fmt.Errorf("%s takes no time zone", n.Name)
		}
	case *ast.CallNode:
		if member, ok := n.Callee.(*ast.MemberNode); ok {
			if name, ok := member.Property.(*ast.StringNode); ok && slices.Contains(methods, name.Value) {
				return
			}
		}
		v.err = fmt.Errorf("%.64s is not a function", n.Callee)
	}
}

// guardCall is the one function that a guard adds. No expression can name it, as calls are vetted.
const guardCall = "$guarded"

// operation is what a guarded call does with its arguments.
type operation struct {
	do func(s *scope, args []any) (any, error)
}

// callGuarded takes an operation's arguments, then the operation, then the scope. Those two come
// last so that an optional chain which ends early in the first argument leaves nothing behind.
func callGuarded(args ...any) (any, error) {
	n := len(args) - 2
	op, _ := args[n].(*operation)
	s, _ := args[n+1].(*scope)
	return op.do(s, args[:n])
}

// guard rewrites an expression, leaves first, so that it decodes only the paths it names and pays
// for every value it reads or makes and every turn of a loop. What is left unguarded takes time
// in proportion to values that were paid for.
type guard struct {
	length int                         // of the source, which bounds a loop's own work
	paths  map[ast.Node]*protocol.Path // the calls that read a path
	// A node with two parents is visited twice, and must be rewritten once.
	became  map[ast.Node]ast.Node
	settled map[*ast.Node]bool
	err     error
}

// Visit implements [ast.Visitor].
func (g *guard) Visit(node *ast.Node) {
	if g.settled[node] {
		return
	}
	original := *node
	if g.became[original] == nil {
		g.rewrite(node)
		g.became[original] = *node
	}
	*node, g.settled[node] = g.became[original], true
}

func (g *guard) rewrite(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		path := &protocol.Path{n.Value}
		g.replace(node, func(s *scope, _ []any) (any, error) { return s.read(*path) })
		g.paths[*node] = path
	case *ast.MemberNode:
		if path, name := g.paths[n.Node], constantName(n.Property); path != nil && name != nil && !n.Method {
			*path = append(*path, *name)
			*node = n.Node
		}
	case *ast.PredicateNode:
		g.replace(&n.Node, func(s *scope, args []any) (any, error) { return args[0], s.pay(valueCost + g.length) }, n.Node)
	case *ast.PointerNode, *ast.CallNode:
		g.replace(node, payForResult, n)
	case *ast.BuiltinNode:
		if do := costly[n.Name]; do != nil {
			g.replace(node, do, n.Arguments...)
		}
		g.replace(node, payForResult, *node)
	case *ast.BinaryNode:
		g.binary(node, n)
	}
}

func (g *guard) binary(node *ast.Node, n *ast.BinaryNode) {
	switch n.Operator {
	case "+", "-", "*":
		g.replace(node, func(s *scope, args []any) (any, error) { return s.arithmetic(n.Operator, args[0], args[1]) }, n.Left, n.Right)
	case "..":
		g.replace(node, payForResult, n)
	case "matches":
		pattern, size, err := compilePattern(n.Right)
		if err != nil {
			g.err = err
			return
		}
		g.replace(node, func(s *scope, args []any) (any, error) {
			text, ok := args[0].(string)
			if !ok && args[0] != nil {
				return nil, fmt.Errorf("matches needs a string, got %T", args[0])
			}
			if err := s.pay(len(text) * size); err != nil {
				return nil, err
			}
			return ok && pattern.MatchString(text), nil
		}, n.Left)
	}
}

func (g *guard) replace(node *ast.Node, do func(*scope, []any) (any, error), args ...ast.Node) {
	callee, env := &ast.IdentifierNode{Value: guardCall}, &ast.IdentifierNode{Value: "$env"}
	call := &ast.CallNode{Callee: callee, Arguments: append(slices.Clip(args), &ast.ConstantNode{Value: &operation{do}}, env)}
	ast.Patch(node, call)
	g.settled[&call.Callee] = true
	for i := range call.Arguments {
		g.settled[&call.Arguments[i]] = true
	}
}

func constantName(property ast.Node) *string {
	switch p := property.(type) {
	case *ast.StringNode:
		return &p.Value
	case *ast.IntegerNode:
		return new(strconv.Itoa(p.Value))
	}
	return nil
}

// compilePattern also returns the pattern's size, which bounds its work for each byte of text.
func compilePattern(node ast.Node) (*regexp.Regexp, int, error) {
	literal, ok := node.(*ast.StringNode)
	if !ok {
		return nil, 0, errors.New("the pattern of matches must be a quoted string: an event's text is never evaluated")
	}
	parsed, err := syntax.Parse(literal.Value, syntax.Perl)
	if err != nil {
		return nil, 0, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, 0, err
	}
	if len(program.Inst) > maxPattern {
		return nil, 0, errors.New("the pattern of matches is too large")
	}
	pattern, err := regexp.Compile(literal.Value)
	return pattern, len(program.Inst), err
}
