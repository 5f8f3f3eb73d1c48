package headgate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"headgate/protocol"
)

const (
	// maxConfigValues bounds what aliases of aliases can grow into.
	maxConfigValues = 200_000
	maxConfigDepth  = 64
	// minSecretLength is the shortest variable that is masked in messages. Masking shorter ones
	// would garble the words around them.
	minSecretLength = 6
)

// configSource is what a config remembers of its file, for the sake of messages.
type configSource struct {
	file      string
	lines     map[string]int    // by path, such as "ingestors[2].steps[0]"
	variables map[string]string // the values that were expanded, by name
	values    int
	errs      []error
}

// LoadConfig reads a YAML config file over the defaults. If the file is YAML but some fields are
// wrong, it returns the rest of the config with the error, so that [Config.Explain] can report
// those problems together with the ones that [Check] finds.
func LoadConfig(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	document, err := parseYAML(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c := DefaultConfig()
	if c.Dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	s := &configSource{file: path, lines: map[string]int{}, variables: map[string]string{}}
	c.source = s
	options := s.appendJSON(nil, document, "", 0)
	if s.values > maxConfigValues {
		return nil, fmt.Errorf("%s: over %d values or %d levels: does an alias refer to itself?", path, maxConfigValues, maxConfigDepth)
	}
	return c, c.Explain(append(s.errs, protocol.Options(options).Decode(c))...)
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
func (s *configSource) appendJSON(dst []byte, n *yaml.Node, path string, depth int) []byte {
	if !s.spend(depth) {
		return dst
	}
	switch n.Kind {
	case yaml.AliasNode:
		return s.appendJSON(dst, n.Alias, path, depth+1)
	case yaml.SequenceNode:
		dst = append(dst, '[')
		for i, item := range n.Content {
			if i > 0 {
				dst = append(dst, ',')
			}
			at := fmt.Sprintf("%s[%d]", path, i)
			s.lines[at] = item.Line
			dst = s.appendJSON(dst, item, at, depth+1)
		}
		return append(dst, ']')
	case yaml.MappingNode:
		return append(s.appendMembers(append(dst, '{'), n, path, depth, map[string]bool{}), '}')
	default:
		return s.appendScalar(dst, n, path)
	}
}

func (s *configSource) spend(depth int) bool {
	s.values++
	if depth > maxConfigDepth {
		s.values += maxConfigValues
	}
	return s.values <= maxConfigValues
}

// appendMembers appends the members of a mapping that are not yet written: its own, then those
// that it merges in with "<<".
func (s *configSource) appendMembers(dst []byte, n *yaml.Node, path string, depth int, written map[string]bool) []byte {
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
			s.errs = append(s.errs, protocol.OptionError(path, "a name must be text; put a value that starts with { or [ in quotes"))
		case twice:
			s.errs = append(s.errs, protocol.OptionError(at, "is set again on line %d, after line %d", key.Line, first))
		case !written[key.Value]:
			if len(written) > 0 {
				dst = append(dst, ',')
			}
			own[key.Value], written[key.Value], s.lines[at] = key.Line, true, key.Line
			dst = s.appendJSON(append(appendQuoted(dst, key.Value), ':'), value, at, depth+1)
		}
	}
	for _, from := range merged {
		if from = cmp.Or(from.Alias, from); from.Kind != yaml.MappingNode {
			s.errs = append(s.errs, protocol.OptionError(path, "<< takes a mapping, or a list of them"))
		} else if s.spend(depth) {
			dst = s.appendMembers(dst, from, path, depth+1, written)
		}
	}
	return dst
}

// appendScalar keeps as text whatever JSON would spell differently, such as a password 0123.
func (s *configSource) appendScalar(dst []byte, n *yaml.Node, path string) []byte {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return append(dst, "null"...)
	case tag == "!!bool" && json.Valid([]byte(strings.ToLower(n.Value))):
		return append(dst, strings.ToLower(n.Value)...)
	case (tag == "!!int" || tag == "!!float") && json.Valid([]byte(n.Value)):
		return append(dst, n.Value...)
	}
	return appendQuoted(dst, s.expand(n.Value, path))
}

func appendQuoted(dst []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always has a JSON form
	return append(dst, quoted...)
}

var variablePattern = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// expand replaces ${NAME} and ${NAME:-fallback} in one value. What it inserts is not read again.
func (s *configSource) expand(text, path string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := variablePattern.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		value, set := os.LookupEnv(name)
		switch {
		case match == "$${":
			return "${"
		case name == "":
			s.errs = append(s.errs, protocol.OptionError(path, "write a variable as ${NAME} or ${NAME:-fallback}, and a literal ${ as $${"))
		case value == "" && fallback != "":
			return fallback[len(":-"):]
		case !set:
			s.errs = append(s.errs, protocol.OptionError(path, "the environment variable %s is not set", name))
		default:
			s.variables[name] = value
			return value
		}
		return match
	})
}

// Explain joins errors from [LoadConfig], [Check], [Probe] or [New] into one. Each problem is
// given the file and line of its path, in the file's order, and the values of variables are masked.
func (c *Config) Explain(errs ...error) error {
	if c.source == nil {
		return errors.Join(errs...)
	}
	var found []*configError
	blamed := map[string]int{} // by path, the first of errs that has a problem there
	for i, err := range errs {
		for _, e := range c.source.locate(err) {
			// A value that could not be read is also missing or wrong to whatever looks at it later.
			first, seen := blamed[e.path]
			if !seen {
				blamed[e.path], first = i, i
			}
			if first == i || e.path == "" {
				found = append(found, e)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *configError) int { return cmp.Compare(a.line, b.line) })
	joined := make([]error, len(found))
	for i, e := range found {
		joined[i] = e
	}
	return errors.Join(joined...)
}

// configError is a problem with its place in the file.
type configError struct {
	cause      error
	path, text string
	line       int
}

func (e *configError) Error() string { return e.text }
func (e *configError) Unwrap() error { return e.cause }

func (s *configSource) locate(err error) []*configError {
	var found []*configError
	for _, cause := range protocol.Causes(err) {
		if e, ok := errors.AsType[*configError](cause); ok {
			found = append(found, e)
			continue
		}
		e := &configError{cause: cause, text: s.mask(cause.Error())}
		if p, ok := errors.AsType[*protocol.Problem](cause); ok {
			e.path = p.Path
		}
		// A field that is missing has no line, so take that of the nearest thing around it.
		for at := e.path; at != "" && e.line == 0; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
			e.line = s.lines[at]
		}
		if e.line > 0 {
			e.text = fmt.Sprintf("%s:%d: %s", s.file, e.line, e.text)
		}
		found = append(found, e)
	}
	return found
}

func (s *configSource) mask(text string) string {
	var names, pairs []string
	for name, value := range s.variables {
		if len(value) >= minSecretLength {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(len(s.variables[b]), len(s.variables[a])) })
	for _, name := range names {
		value, mask := s.variables[name], "${"+name+"}"
		quoted := fmt.Sprintf("%.64q", value) // as messages quote a value
		pairs = append(pairs, value, mask, quoted[1:len(quoted)-1], mask)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
