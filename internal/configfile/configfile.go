// Package configfile reads settings from YAML, with ${NAME} variables in its values, and gives
// each problem with those settings its line.
package configfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

const (
	// maxValues bounds what aliases of aliases can grow into.
	maxValues = 200_000
	maxDepth  = 64
)

// File is what is remembered of a file, for the sake of messages.
type File struct {
	name      string
	lines     map[string]int    // by path, such as "ingestors[2].steps[0]"
	variables map[string]string // the values that were expanded, by name
	values    int
	errs      []error
}

// Decode fills a struct from a file's text, as [protocol.Options.Decode] does. If the text is YAML
// but some fields are wrong, it fills the rest, and returns the File with the error.
func Decode(name string, text []byte, into any) (*File, error) {
	document, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f := &File{name: name, lines: map[string]int{}, variables: map[string]string{}}
	options := f.appendJSON(nil, document, "", 0)
	if f.values > maxValues {
		return nil, fmt.Errorf("%s: over %d values or %d levels: does an alias refer to itself?", name, maxValues, maxDepth)
	}
	return f, f.Explain(errors.Join(f.errs...), protocol.Options(options).Decode(into))
}

var unquotedVariable = regexp.MustCompile(`(?m)[{\[][^"'\n]*\$\{`)

func parseYAML(text []byte) (*yaml.Node, error) {
	var document yaml.Node
	d := yaml.NewDecoder(bytes.NewReader(text))
	switch err := d.Decode(&document); {
	case errors.Is(err, io.EOF):
		return &yaml.Node{Kind: yaml.MappingNode}, nil
	case err != nil && unquotedVariable.Match(text):
		return nil, fmt.Errorf(`%w (inside {...} or [...], write a variable in quotes: "${NAME}")`, err)
	case err != nil:
		return nil, err
	}
	if err := d.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New(`a config is one YAML document, but there is more after "---"`)
	}
	return document.Content[0], nil
}

// appendJSON appends a node's JSON form, and notes the line of every path in it.
func (f *File) appendJSON(dst []byte, n *yaml.Node, path string, depth int) []byte {
	if !f.spend(depth) {
		return dst
	}
	switch n.Kind {
	case yaml.AliasNode:
		return f.appendJSON(dst, n.Alias, path, depth+1)
	case yaml.SequenceNode:
		dst = append(dst, '[')
		for i, item := range n.Content {
			if i > 0 {
				dst = append(dst, ',')
			}
			at := fmt.Sprintf("%s[%d]", path, i)
			f.lines[at] = item.Line
			dst = f.appendJSON(dst, item, at, depth+1)
		}
		return append(dst, ']')
	case yaml.MappingNode:
		return append(f.appendMembers(append(dst, '{'), n, path, depth, map[string]bool{}), '}')
	default:
		return f.appendScalar(dst, n, path)
	}
}

func (f *File) spend(depth int) bool {
	f.values++
	if depth > maxDepth {
		f.values += maxValues
	}
	return f.values <= maxValues
}

// appendMembers appends the members of a mapping that are not yet written: its own, then those
// that it merges in with "<<".
func (f *File) appendMembers(dst []byte, n *yaml.Node, path string, depth int, written map[string]bool) []byte {
	var merged []*yaml.Node
	own := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		at := strings.TrimPrefix(path+"."+key.Value, ".")
		switch first, twice := own[key.Value]; {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			f.errs = append(f.errs, protocol.OptionError(path, "a name must be text; put a value that starts with { or [ in quotes"))
		case twice:
			f.errs = append(f.errs, protocol.OptionError(at, "is set again on line %d, after line %d", key.Line, first))
		case !written[key.Value]:
			if len(written) > 0 {
				dst = append(dst, ',')
			}
			own[key.Value], written[key.Value], f.lines[at] = key.Line, true, key.Line
			dst = f.appendJSON(append(jsonscan.AppendString(dst, key.Value), ':'), value, at, depth+1)
		}
	}
	for _, from := range merged {
		if from = cmp.Or(from.Alias, from); from.Kind != yaml.MappingNode {
			f.errs = append(f.errs, protocol.OptionError(path, "<< takes a mapping, or a list of them"))
		} else if f.spend(depth) {
			dst = f.appendMembers(dst, from, path, depth+1, written)
		}
	}
	return dst
}

// appendScalar keeps as text whatever JSON would spell differently, such as a password 0123.
func (f *File) appendScalar(dst []byte, n *yaml.Node, path string) []byte {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return append(dst, "null"...)
	case tag == "!!bool" && json.Valid([]byte(strings.ToLower(n.Value))):
		return append(dst, strings.ToLower(n.Value)...)
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		return append(dst, n.Value...)
	}
	return jsonscan.AppendString(dst, f.expand(n.Value, path))
}

var variablePattern = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// expand replaces ${NAME} and ${NAME:-fallback} in one value. What it inserts is not read again.
func (f *File) expand(text, path string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := variablePattern.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		switch {
		case match == "$${":
			return "${"
		case name == "":
			f.errs = append(f.errs, protocol.OptionError(path, "write a variable as ${NAME} or ${NAME:-fallback}, and a literal ${ as $${"))
		case value == "" && fallback != "":
			return fallback[len(":-"):]
		case !set:
			f.errs = append(f.errs, protocol.OptionError(path, "the environment variable %s is not set", name))
		default:
			f.variables[name] = value
			return value
		}
		return match
	})
}
