// Package option holds what the built-in steps share in reading their options and naming paths.
package option

import (
	"bytes"
	"fmt"

	"headgate/internal/jsonedit"
	"headgate/protocol"
)

// CodeStepFailed says that a step cannot be done on an event.
const CodeStepFailed = "step_failed"

// Decode reads an object into full, and any other value into short: the step's main option.
func Decode(options protocol.Options, short, full any) error {
	text := bytes.TrimSpace(options)
	switch jsonedit.KindOf(text) {
	case jsonedit.Object:
		return options.Decode(full)
	case jsonedit.Boolean: // YAML reads the expressions true and false as booleans
		return protocol.Options(`"` + string(text) + `"`).Decode(short)
	default:
		return options.Decode(short)
	}
}

// Path reads the path given for the option called name. check may be nil.
func Path(name, text string, check func(protocol.Path) error) (protocol.Path, error) {
	if text == "" {
		return nil, protocol.OptionError(name, "give a path, such as data.name")
	}
	path, err := protocol.ParsePath(text)
	if err == nil {
		err = CheckRoot(path)
	}
	if err == nil && check != nil {
		err = check(path)
	}
	if err != nil {
		return nil, protocol.OptionError(name, "%v", err)
	}
	return path, nil
}

// CheckRoot catches the usual slip, which is to leave out "data.".
func CheckRoot(path protocol.Path) error {
	if path.Reserved() {
		return nil
	}
	return fmt.Errorf("an event has no field %.64q: the record's is data.%.64s, and tmp is for scratch values", path[0], path)
}

// ProblemAt returns a failure at a path into the event. A problem's own path starts at the record.
func ProblemAt(code string, path protocol.Path, err error) *protocol.Problem {
	p := protocol.Problemf(code, "%s: %v", path, err)
	if path[0] == "data" && len(path) > 1 {
		p.Path, p.Message = path[1:].String(), err.Error()
	}
	return p
}
