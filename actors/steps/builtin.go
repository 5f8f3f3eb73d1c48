package steps

import (
	"errors"
	"fmt"
	"strconv"

	"headgate/actors/steps/internal/option"
	"headgate/actors/steps/sessionize"
	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// Builtin returns a new map of the built-in kinds of step, to which a program may add its own.
func Builtin() map[string]protocol.StepKind {
	return map[string]protocol.StepKind{
		"filter":     newFilter,
		"set":        newSet,
		"copy":       newCopy,
		"delete":     newDelete,
		"tag":        newTag,
		"render":     newRender,
		"split":      newSplit,
		"clone":      newClone,
		"sessionize": sessionize.New,
	}
}

func newFilter(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Expr string `json:"expr"`
	}
	if err := option.Decode(options, &o.Expr, &o); err != nil {
		return nil, err
	}
	test, err := compileCondition("", o.Expr)
	if err != nil {
		return nil, err
	}
	return inPlace(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		if keep, err := test.holds(b, e); !keep {
			return out, err
		}
		return b.emit(out, e)
	}), nil
}

func newSet(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Path  string           `json:"path"`
		Value protocol.Options `json:"value"`
		Expr  string           `json:"expr"`
	}
	if err := options.Decode(&o); err != nil {
		return nil, err
	}
	path, err := option.Path("path", o.Path, protocol.Path.CheckSet)
	if (o.Value == nil) == (o.Expr == "") {
		return nil, errors.Join(err, errors.New("give either value or expr"))
	}
	if o.Value == nil {
		x, exprErr := compileExpression("expr", o.Expr)
		return putting(path, x.json), errors.Join(err, exprErr)
	}
	value, valueErr := jsonedit.Encode(o.Value)
	if err == nil && path[0] != "data" {
		if putErr := new(protocol.Event).Put(path[:1], value); len(path) == 1 && putErr != nil {
			err = protocol.OptionError("value", "does not fit %s: %v", path, putErr)
		}
	}
	return putting(path, func(*batch, *protocol.Event) ([]byte, error) { return value, nil }), errors.Join(err, valueErr)
}

func newCopy(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		From string `json:"from"`
		To   string `json:"to"`
	}
	if err := options.Decode(&o); err != nil {
		return nil, err
	}
	from, fromErr := option.Path("from", o.From, nil)
	to, toErr := option.Path("to", o.To, protocol.Path.CheckSet)
	return putting(to, func(b *batch, e *protocol.Event) ([]byte, error) {
		value, ok := e.Lookup(from, b.metadata)
		if !ok {
			return nil, problemAt(from, protocol.ErrNoSuchPath)
		}
		return value, nil
	}), errors.Join(fromErr, toErr)
}

// putting returns a step that sets path to the JSON text that value gives.
func putting(path protocol.Path, value func(*batch, *protocol.Event) ([]byte, error)) protocol.Step {
	return inPlace(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		if len(e.Data) == 0 && path[0] == "data" {
			return b.emit(out, e)
		}
		text, err := value(b, e)
		if err == nil {
			err = put(e, path, text)
		}
		// A delete has at most its key's fields, and goes on unchanged if the step needs others.
		if err != nil && e.Op != protocol.Delete {
			return nil, err
		}
		return b.emit(out, e)
	})
}

// put is [protocol.Event.Put] that lets no value grow deeper than a record may be.
func put(e *protocol.Event, path protocol.Path, value []byte) error {
	if jsonscan.Value(value, 0, len(path)-1) < 0 {
		return problemAt(path, fmt.Errorf("the result would nest more than %d levels deep", jsonscan.MaxDepth))
	}
	if err := e.Put(path, value); err != nil {
		return problemAt(path, err)
	}
	return nil
}

func newDelete(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Path protocol.Paths `json:"path"`
	}
	if err := option.Decode(options, &o.Path, &o); err != nil {
		return nil, err
	}
	if len(o.Path) == 0 || len(o.Path) > maxSteps {
		return nil, fmt.Errorf("give 1 to %d paths", maxSteps)
	}
	paths, errs := make([]protocol.Path, len(o.Path)), make([]error, len(o.Path))
	for i, text := range o.Path {
		paths[i], errs[i] = option.Path("", text, protocol.Path.CheckDelete)
	}
	return inPlace(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		for _, path := range paths {
			if err := e.Remove(path); err != nil && !errors.Is(err, protocol.ErrNoSuchPath) {
				return nil, problemAt(path, err)
			}
		}
		return b.emit(out, e)
	}), errors.Join(errs...)
}

func newTag(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Tags protocol.Paths `json:"tags"`
		When string         `json:"when"`
	}
	if err := option.Decode(options, &o.Tags, &o); err != nil {
		return nil, err
	}
	if len(o.Tags) == 0 || len(o.Tags) > maxSteps {
		return nil, fmt.Errorf("give 1 to %d tags", maxSteps)
	}
	when, err := compileWhen(o.When)
	return inPlace(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		holds, err := when.holds(b, e)
		if err != nil {
			return nil, err
		}
		if holds {
			e.Tag(o.Tags...)
		}
		return b.emit(out, e)
	}), err
}

func newSplit(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	o := struct {
		Path string `json:"path"`
		Into string `json:"into"`
	}{Into: "data"}
	if err := option.Decode(options, &o.Path, &o); err != nil {
		return nil, err
	}
	path, pathErr := option.Path("path", o.Path, nil)
	into, intoErr := option.Path("into", o.Into, protocol.Path.CheckSet)
	return eachEvent(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		if e.Op == protocol.Delete {
			return b.emit(out, e)
		}
		array, ok := e.Lookup(path, b.metadata)
		if !ok {
			return nil, problemAt(path, protocol.ErrNoSuchPath)
		}
		if kind := jsonedit.KindOf(array); kind != jsonedit.Array {
			return nil, problemAt(path, fmt.Errorf("expected an array, got %s", kind))
		}
		if len(path) > 1 && path.String() != into.String() {
			_ = e.Remove(path) // an array in a read-only place stays there
		}
		var err error
		n := 0
		jsonedit.Each(array, func(_, item []byte) bool {
			part := e.CloneAs(childID(e, b.source, strconv.Itoa(n)))
			if n++; len(into) == 1 && into[0] == "data" {
				part.Data = item
			} else if err = put(&part, into, item); err != nil {
				return false
			}
			out, err = b.emit(out, &part)
			return err == nil
		})
		return out, err
	}), errors.Join(pathErr, intoErr)
}

func newClone(_ protocol.Env, options protocol.Options) (protocol.Step, error) {
	var o struct {
		Stream string `json:"stream"`
		When   string `json:"when"`
	}
	if err := option.Decode(options, &o.Stream, &o); err != nil {
		return nil, err
	}
	when, err := compileWhen(o.When)
	if streamErr := protocol.CheckStream(o.Stream); streamErr != nil {
		err = errors.Join(err, protocol.OptionError("stream", "%v", streamErr))
	}
	return eachEvent(func(b *batch, out []protocol.Event, e *protocol.Event) ([]protocol.Event, error) {
		holds, err := when.holds(b, e)
		if err != nil {
			return nil, err
		}
		if out, err = b.emit(out, e); err != nil || !holds {
			return out, err
		}
		clone := e.CloneAs(childID(e, b.source, o.Stream))
		clone.Stream, clone.HasPartition = o.Stream, false
		return b.emit(out, &clone)
	}), err
}

// childID derives the ID of an event that a step makes from e. An event with no ID yet leaves its
// children to get theirs on submission.
func childID(e *protocol.Event, step, which string) protocol.ID {
	if e.ID.IsZero() {
		return protocol.ID{}
	}
	return protocol.DeriveID(string(e.ID[:]), step, which)
}
