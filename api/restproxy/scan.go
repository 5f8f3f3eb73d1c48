package restproxy

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"strings"

	"headgate/internal/jsonscan"
)

// scanner reads the proxy's envelopes in one pass. A value of the wrong kind is noted and passed
// over, so that the next record can still be found; a syntax error ends the scan.
type scanner struct {
	text []byte
	at   int // negative after a syntax error
	// start is where the top-level value in hand began, and fault is the first thing wrong in it.
	start int
	fault *failure
	// misfit is the code for well-formed JSON that is not what the API describes.
	misfit errorCode
}

func newScanner(body []byte, misfit errorCode) scanner {
	return scanner{text: trimMark(body), misfit: misfit}
}

func trimMark(body []byte) []byte { return bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")) }

// next moves to the next top-level value, if there is one.
func (s *scanner) next() bool {
	if s.broken() {
		return false
	}
	s.at, s.fault = jsonscan.Space(s.text, s.at), nil
	s.start = s.at
	return s.at < len(s.text)
}

func (s *scanner) broken() bool { return s.at < 0 }

// failure returns what is wrong with the top-level value just read, or nil.
func (s *scanner) failure() *failure {
	if s.broken() {
		return failf(badRequest, "malformed_json", "%v", jsonscan.Check(s.text[s.start:]))
	}
	return s.fault
}

// finish is failure for a body that holds only one value.
func (s *scanner) finish() *failure {
	if !s.broken() && jsonscan.Space(s.text, s.at) < len(s.text) {
		s.at = -1
	}
	return s.failure()
}

func (s *scanner) fail(f *failure) { s.fault = cmp.Or(s.fault, f) }

func (s *scanner) complain(format string, args ...any) {
	if s.fault == nil {
		s.fault = malformedf(s.misfit, format, args...)
	}
}

// object reads an object that may have the given members, and calls read at each one's value.
// It returns false for null.
func (s *scanner) object(what string, members []string, read func(member string)) bool {
	if !s.is('{', what, "an object") {
		return false
	}
	var seen uint
	var more bool
	for s.at, more = jsonscan.Open(s.text, s.at, '}'); more; s.at, more = jsonscan.Next(s.text, s.at, '}') {
		i, name := s.member(members)
		if s.broken() {
			break
		}
		switch {
		case i == len(members):
			s.complain("%s has the unknown field %.64q; it may have %s", what, name, strings.Join(members, ", "))
			s.value()
		case seen&(1<<i) != 0:
			s.complain("%s has the field %q twice", what, members[i])
			s.value()
		default:
			seen |= 1 << i
			read(members[i])
		}
		if s.broken() {
			break
		}
	}
	return true
}

// member reads a name and its colon. It returns the name's place among members, or else their
// number and the name.
func (s *scanner) member(members []string) (i int, name []byte) {
	rest := s.text[s.at:]
	for i, m := range members { // as nearly all are written
		if n := len(m); len(rest) > n+2 && rest[n+1] == '"' && rest[n+2] == ':' && rest[0] == '"' && string(rest[1:n+1]) == m {
			s.at = jsonscan.Space(s.text, s.at+n+3)
			return i, nil
		}
	}
	end, _ := jsonscan.String(s.text, s.at)
	if end < 0 {
		s.at = end
		return 0, nil
	}
	name, s.at = unquote(s.text[s.at:end]), jsonscan.Colon(s.text, end)
	for i < len(members) && members[i] != string(name) {
		i++
	}
	return i, name
}

// array calls read at each item of an array, or never for null.
func (s *scanner) array(what string, read func()) {
	if !s.is('[', what, "an array") {
		return
	}
	var more bool
	for s.at, more = jsonscan.Open(s.text, s.at, ']'); more; s.at, more = jsonscan.Next(s.text, s.at, ']') {
		if read(); s.broken() {
			break
		}
	}
}

// is reports whether the next value starts with first. If not it passes over the value, which
// may be null.
func (s *scanner) is(first byte, what, kind string) bool {
	if jsonscan.At(s.text, s.at) == first {
		return true
	}
	if s.value() != nil {
		s.complain("%s must be %s", what, kind)
	}
	return false
}

// value returns a checked value, or nil for null.
func (s *scanner) value() []byte { return s.upTo(jsonscan.Value(s.text, s.at, 0)) }

// data is value for a record's own key or value, which whatever converts it will check.
func (s *scanner) data() []byte { return s.upTo(jsonscan.Skip(s.text, s.at)) }

func (s *scanner) upTo(end int) []byte {
	start := s.at
	if s.at = end; end < 0 || string(s.text[start:end]) == "null" {
		return nil
	}
	return s.text[start:end:end]
}

// quoted returns a string as it was written, or nil for null.
func (s *scanner) quoted(what string) []byte {
	if !s.is('"', what, "a string") {
		return nil
	}
	return s.value()
}

// str returns a string's content, or nil for null.
func (s *scanner) str(what string) []byte { return unquote(s.quoted(what)) }

func unquote(quoted []byte) []byte {
	if quoted == nil {
		return nil
	}
	content := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(content, '\\') >= 0 {
		content, _ = jsonscan.Unescape(nil, content)
	}
	return content
}

// integer reads a number from least up, which like Jackson it also takes in quotes. It returns
// false for null.
func (s *scanner) integer(what string, least int64) (int32, bool) {
	text := s.value()
	if text == nil {
		return 0, false
	}
	n, err := strconv.ParseInt(string(bytes.Trim(text, `"`)), 10, 32)
	if err != nil || n < least {
		s.complain("%s must be a whole number from %d to %d", what, least, math.MaxInt32)
	}
	return int32(n), true
}
