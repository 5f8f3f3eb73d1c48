package protocol

import (
	"bytes"
	"encoding/json"
)

// Options is the JSON form of the settings that one kind of part defines for itself.
type Options json.RawMessage

// Decode fills a struct by its json tags. Unknown fields are errors.
func (o Options) Decode(into any) error {
	if len(o) == 0 {
		return nil
	}
	d := json.NewDecoder(bytes.NewReader(o))
	d.DisallowUnknownFields()
	return d.Decode(into)
}

// MarshalJSON returns the options as they are.
func (o Options) MarshalJSON() ([]byte, error) { return json.RawMessage(o).MarshalJSON() }

// UnmarshalJSON keeps a copy of text.
func (o *Options) UnmarshalJSON(text []byte) error { return (*json.RawMessage)(o).UnmarshalJSON(text) }

// OptionError returns an error about the option at a dotted path, which lets the config file
// name its line. Join several with errors.Join.
func OptionError(path, format string, args ...any) error {
	p := Problemf(CodeInvalidSpec, format, args...)
	p.Path = path
	return p
}
