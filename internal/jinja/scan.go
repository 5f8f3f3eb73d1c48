package jinja

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	space    = " \t\r\n"
	maxDepth = 64 // of blocks and brackets
)

var (
	openerPattern = regexp.MustCompile(`\{[{%#]`)
	endRawPattern = regexp.MustCompile(`\{%(-?)\s*endraw\s*(-?)%\}`)
	tokenPattern  = regexp.MustCompile(`^(?s:[\pL_][\pL\d_]*|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|` +
		`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\}\}|-?%\}|[=!<>]=|//|\*\*|.)`)
	namePattern = regexp.MustCompile(`^[\pL_]`)
)

type parser struct {
	source, rest string
	depth        int
	bound        []string // the variables that the template has set so far
	roots        []string
}

func (p *parser) failf(format string, args ...any) {
	before := p.source[:len(p.source)-len(p.rest)]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	failf("%s, at line %d, column %d of the template",
		fmt.Sprintf(format, args...), 1+strings.Count(before, "\n"), 1+utf8.RuneCountInString(line))
}

// descend enters a level of nesting, and returns the way out.
func (p *parser) descend() func() {
	if p.depth++; p.depth > maxDepth {
		p.failf("the nesting is more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

// text takes plain text and the opener after it, which is empty at the end.
func (p *parser) text() (text, opener string) {
	at := openerPattern.FindStringIndex(p.rest)
	if at == nil {
		text, p.rest = strings.TrimSuffix(p.rest, "\n"), "" // Jinja drops one last line end
		return text, ""
	}
	text, opener, p.rest = p.rest[:at[0]], p.rest[at[0]:at[1]], p.rest[at[1]:]
	if rest, trim := strings.CutPrefix(p.rest, "-"); trim {
		text, p.rest = strings.TrimRight(text, space), rest
	}
	return text, opener
}

func (p *parser) comment() {
	comment, rest, ok := strings.Cut(p.rest, "#}")
	if !ok {
		p.failf("the comment is never closed")
	}
	if p.rest = rest; strings.HasSuffix(comment, "-") {
		p.skipSpace()
	}
}

func (p *parser) raw() string {
	at := endRawPattern.FindStringSubmatchIndex(p.rest)
	if at == nil {
		p.failf("{%% endraw %%} is missing")
	}
	text := p.rest[:at[0]]
	if at[3] > at[2] {
		text = strings.TrimRight(text, space)
	}
	if p.rest = p.rest[at[1]:]; at[5] > at[4] {
		p.skipSpace()
	}
	return text
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeft(p.rest, space) }

// peek returns the next token inside a tag.
func (p *parser) peek() string {
	p.skipSpace()
	return tokenPattern.FindString(p.rest)
}

func (p *parser) next() string {
	token := p.peek()
	p.rest = p.rest[len(token):]
	return token
}

func (p *parser) take(token string) bool {
	if p.skipSpace(); !strings.HasPrefix(p.rest, token) || p.peek() != token {
		return false
	}
	p.rest = p.rest[len(token):]
	return true
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.unexpected(strconv.Quote(token))
	}
}

func (p *parser) unexpected(want string) {
	if p.peek() == "" {
		p.failf("expected %s, but the template ends", want)
	}
	p.failf("expected %s, got %.32q", want, p.peek())
}

func (p *parser) close(closer string) {
	if p.take("-" + closer) {
		p.skipSpace()
	} else {
		p.expect(closer)
	}
}

func (p *parser) name() string {
	if !namePattern.MatchString(p.peek()) {
		p.unexpected("a name")
	}
	return p.next()
}

// unquote reads a string token. As in Python, an unknown escape keeps its backslash.
func unquote(token string) string {
	var b strings.Builder
	for rest := token[1 : len(token)-1]; rest != ""; {
		c, _, tail, err := strconv.UnquoteChar(rest, 0)
		switch {
		case err == nil:
		case rest[1] == '"' || rest[1] == '\'':
			c, tail = rune(rest[1]), rest[2:]
		default:
			c, tail = '\\', rest[1:]
		}
		b.WriteRune(c)
		rest = tail
	}
	return b.String()
}
