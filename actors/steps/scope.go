package steps

import (
	"bytes"
	"errors"
	"math"
	"strings"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm"
	"github.com/expr-lang/expr/vm/runtime"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// Work is counted in bytes read or made. A value costs valueCost besides its text.
const (
	valueCost  = 32
	eventWork  = 32 << 20  // for one expression or template on one event
	batchWork  = 256 << 20 // for all of them on a batch, plus workFactor times its size
	workFactor = 256
)

var errTooMuchWork = protocol.Problemf(CodeStepLimit, "too much work for one event, or for its batch")

// scope is the event that an expression is running on, and the work it may still do.
type scope struct {
	machine  vm.VM
	event    *protocol.Event
	metadata *protocol.Metadata
	work     int
	missing  protocol.Path // the last path read, if it was nil: the likely cause of an error
}

func (s *scope) pay(cost int) error {
	if s.work -= cost; s.work < 0 {
		return errTooMuchWork
	}
	return nil
}

// read returns the value at a path, or nil if there is none.
func (s *scope) read(path protocol.Path) (any, error) {
	root, _ := s.event.Lookup(path[:1], s.metadata)
	// Finding a path is far quicker than making a value, but a loop must not do it for nothing.
	if s.work -= s.event.Size() / 8; path[0] != "data" {
		s.work -= len(root)
	}
	text, _ := jsonedit.Get(root, jsonedit.Path(path[1:]))
	if s.missing = nil; jsonedit.KindOf(text) == jsonedit.Null {
		s.missing = path
	}
	return s.decode(text)
}

func (s *scope) decode(text []byte) (any, error) {
	values := 1
	if kind := jsonedit.KindOf(text); kind == jsonedit.Array || kind == jsonedit.Object {
		values += bytes.Count(text, []byte(",")) + bytes.Count(text, []byte("[")) + 4*bytes.Count(text, []byte("{"))
	}
	if err := s.pay(len(text) + values*valueCost); err != nil {
		return nil, err
	}
	return jsonedit.Decode(text), nil
}

func payForResult(s *scope, args []any) (any, error) {
	s.payFor(args[0])
	return args[0], s.pay(0)
}

// payFor charges for a whole value, and stops looking once the budget is spent.
func (s *scope) payFor(value any) {
	if s.work -= valueCost; s.work < 0 {
		return
	}
	switch v := value.(type) {
	case string:
		s.work -= len(v)
	case []int:
		s.work -= len(v) * valueCost
	case []string:
		for _, item := range v {
			s.work -= valueCost + len(item)
		}
	case []any:
		for _, item := range v {
			s.payFor(item)
		}
	case map[string]any:
		for name, member := range v {
			s.work -= valueCost + len(name)
			s.payFor(member)
		}
	}
}

// arithmetic is +, - or *, with an error where integers would wrap.
func (s *scope) arithmetic(operator string, left, right any) (any, error) {
	operate := runtime.Multiply
	switch operator {
	case "+":
		operate = runtime.Add
	case "-":
		operate = runtime.Subtract
	}
	result := operate(left, right)
	if whole, ok := result.(int); ok {
		near := runtime.ToFloat64(operate(runtime.ToFloat64(left), runtime.ToFloat64(right)))
		if math.Abs(near-float64(whole)) > 1<<62 {
			return nil, errors.New("the result does not fit a 64-bit integer")
		}
	}
	s.payFor(result)
	return result, s.pay(0)
}

// costly has the functions whose work or result can be far larger than their arguments. They pay
// before they run.
var costly = map[string]func(*scope, []any) (any, error){
	"replace": prepaid("replace", func(args []any) int {
		return (strings.Count(textOf(args, 0), textOf(args, 1))) * len(textOf(args, 2))
	}),
	"split": prepaid("split", func(args []any) int { return strings.Count(textOf(args, 0), textOf(args, 1)) * valueCost }),
	"join":  prepaid("join", func(args []any) int { return runtime.Len(args[0]) * len(textOf(args, 1)) }),
	"trim":  prepaid("trim", func(args []any) int { return len(textOf(args, 0)) * len(textOf(args, 1)) }),
	"uniq": func(s *scope, args []any) (any, error) {
		before := s.work
		s.payFor(args[0])
		cost := (before - s.work) * runtime.Len(args[0])
		return prepaid("uniq", func([]any) int { return cost })(s, args)
	},
	"toJSON": func(_ *scope, args []any) (any, error) {
		text, err := jsonedit.Encode(args[0])
		return string(text), err
	},
	"fromJSON": func(s *scope, args []any) (any, error) {
		text := bytes.TrimSpace([]byte(textOf(args, 0)))
		if err := jsonscan.Check(text); err != nil {
			return nil, err
		}
		return s.decode(text)
	},
}

func prepaid(name string, cost func(args []any) int) func(*scope, []any) (any, error) {
	f := builtin.Builtins[builtin.Index[name]]
	return func(s *scope, args []any) (any, error) {
		if err := s.pay(cost(args)); err != nil {
			return nil, err
		}
		if f.Safe != nil {
			result, _, err := f.Safe(eventWork, args...)
			return result, err
		}
		return f.Func(args...)
	}
}

// textOf returns an argument if there is one and it is a string.
func textOf(args []any, i int) (text string) {
	if i < len(args) {
		text, _ = args[i].(string)
	}
	return text
}
