// Package sessionize divides each key's events into sessions, which end after a gap in time. It
// has a stateful step for gateways ([New]) and a whole-file form ([File]), which give the same IDs.
package sessionize

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"headgate/internal/jsonedit"
	"headgate/internal/jsonscan"
	"headgate/protocol"
	"headgate/schemas/avro"
)

// The codes of the failures that the step records.
const (
	CodeNoKey  = "no_session_key"
	CodeNoTime = "no_session_time"
	CodeLate   = "late_event"
	CodeEarly  = "future_event"
)

// maxKey is the longest key, in bytes.
const maxKey = 4096

// session is a key's latest session. Times are Unix milliseconds. The zero value is no session.
type session struct {
	start, last, count int64
	id                 protocol.ID
}

// ends reports whether an event at a time lies beyond the session. A gap equal to the timeout
// does not.
func (s *session) ends(at, timeout int64) bool { return s.count == 0 || at-s.last > timeout }

// add counts an event, in a new session if the last one has ended.
func (s *session) add(key []byte, at, timeout int64) {
	if s.ends(at, timeout) {
		*s = session{start: at, last: at, id: ID(string(key), at)}
	}
	s.last = max(s.last, at)
	s.count++
}

// appendID appends the session's ID as a JSON string.
func (s *session) appendID(dst []byte) []byte { return append(s.id.Append(append(dst, '"')), '"') }

// ID returns the ID of the session of key that starts at a time in Unix milliseconds.
func ID(key string, start int64) protocol.ID {
	var digits [20]byte
	return protocol.DeriveID("session", key, string(strconv.AppendInt(digits[:0], start, 10)))
}

// ParseDuration reads a length of time as DataFu writes it (1H30M, 0.450S) or as Go does (450ms).
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.64q is not a length of time such as 30m, 1h30m or 0.450s", text)
	}
	return d, nil
}

// readKey returns the text of a JSON value, so that 7, 7.0 and "7" are one key.
func readKey(value []byte) ([]byte, error) {
	switch kind := jsonedit.KindOf(value); kind {
	case jsonedit.Null:
		return nil, errors.New("the session's key is missing")
	case jsonedit.Object, jsonedit.Array:
		return nil, fmt.Errorf("the session's key is %s, not a string or a number", kind)
	default:
	}
	key := jsonedit.Text(value)
	if len(key) == 0 || len(key) > maxKey {
		return nil, fmt.Errorf("the session's key has %d bytes, not 1 to %d", len(key), maxKey)
	}
	if whole, fraction, ok := bytes.Cut(key, []byte(".")); ok && jsonscan.Number(key, 0) == len(key) && len(bytes.Trim(fraction, "0")) == 0 {
		key = whole
	}
	return key, nil
}

// Times lie in the years 0 to 9999.
const (
	minTime = -62167219200000
	maxTime = 253402300799999
)

// readTime returns a JSON value in Unix milliseconds. A time with no zone is in UTC.
func readTime(value []byte) (int64, error) {
	kind, text := jsonedit.KindOf(value), jsonedit.Text(value)
	if kind == jsonedit.Null || len(text) == 0 {
		return 0, errors.New("the event's time is missing")
	}
	if len(text) > 64 {
		return 0, fmt.Errorf("the event's time is %s of %d bytes", kind, len(text))
	}
	at, ok := avro.Millis(text)
	switch {
	case !ok:
		return 0, fmt.Errorf("the time %q is neither ISO 8601, such as 2010-01-01T01:00:00Z, nor milliseconds since 1970", text)
	case at < minTime || at > maxTime:
		return 0, fmt.Errorf("the time %s is not in the years 0 to 9999: a number counts milliseconds since 1970", text)
	case hasFraction(text):
		return 0, fmt.Errorf("the time %s has a fraction: a number counts whole milliseconds since 1970, not seconds or days", text)
	}
	return at, nil
}

// hasFraction reports whether text is a number that is not whole.
func hasFraction(text []byte) bool {
	if bytes.IndexByte(text, '.') < 0 || jsonscan.Number(text, 0) != len(text) {
		return false
	}
	n, _ := strconv.ParseFloat(string(text), 64)
	return n != math.Trunc(n)
}
