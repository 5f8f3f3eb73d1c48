package steps

import (
	"bytes"
	"fmt"

	"headgate/internal/jsonedit"
	"headgate/protocol"
)

// decode reads an object into full, and any other value into short: the step's main option.
func decode(options protocol.Options, short, full any) error {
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

// parsePath reads the path given for an option. check may be nil.
func parsePath(option, text string, check func(protocol.Path) error) (protocol.Path, error) {
	if text == "" {
		return nil, protocol.OptionError(option, "give a path, such as data.name")
	}
	path, err := protocol.ParsePath(text)
	if err == nil {
		err = checkRoot(path)
	}
	if err == nil && check != nil {
		err = check(path)
	}
	if err != nil {
		return nil, protocol.OptionError(option, "%v", err)
	}
	return path, nil
}

// checkRoot catches the usual slip, which is to leave out "data.".
func checkRoot(path protocol.Path) error {
	if path.Reserved() {
		return nil
	}
	return fmt.Errorf("an event has no field %.64q: the record's is data.%.64s, and tmp is for scratch values", path[0], path)
}

// problemAt returns a failure at a path into the event. A problem's own path starts at the record.
func problemAt(path protocol.Path, err error) error {
	p := protocol.Problemf(CodeStepFailed, "%s: %v", path, err)
	if path[0] == "data" {
		p.Path = path[1:].String()
	}
	return p
}
