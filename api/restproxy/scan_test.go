package restproxy

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/api"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

var seeds = []string{
	`{"data":{"a":"}\"\\"},"type":"JSON"} {"schema_id":1}`, `{"d\u0061ta":[1,{}],"data":2}[]"x"12 true`,
	`{"type":7,"other":{"a":[}}`, `{"data":"`, "\ufeff{}\r\n{ }", `{"data":1,}`, `}{`, `{"data"`,
}

// FuzzScanner checks that the scanner gives up only on bad JSON, and then says why.
func FuzzScanner(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for s := newScanner(text, badRequest); s.next(); {
			var o operand
			if o.scan(&s, "value", func() { o.data = s.data() }); s.broken() {
				require.Error(t, jsonscan.Check(s.text[s.start:]))
			} else if s.failure() == nil && (o.data == nil || json.Valid(o.data)) {
				require.True(t, json.Valid(s.text[s.start:s.at]))
			}
		}
	})
}

// FuzzMould checks that a record reads the same after any other as it does alone.
func FuzzMould(f *testing.F) {
	const full = `{"id":"1","key":{"type":"STRING","data":"k"},"value":{"data":{"a":"}}"},"schema_id":1},` +
		`"partition_id":2,"headers":[{"name":"h","value":"dg=="}],"timestamp":"2024-05-17T13:45:30Z"}`
	for old, changes := range map[string][]string{
		`"1"`: {`"1"`, `"22"`, `null`, ` "1"`, `"1`}, `"k"`: {`null`, `[7]`}, `{"a":"}}"}`: {`{"b":{}}`, `null`, `{"b":`, ` 1`, `1,"data":2`},
		`STRING`: {`JSON`}, `:1}`: {`:12}`}, `:2,`: {`:3,`, `:-3,`, `:null,`}, `dg==`: {``, `?`}, `:30Z"}`: {`:31Z"}`, `"}`, `:30Z"`, `:30Z","x":1}`},
	} {
		for _, change := range changes {
			other := strings.Replace(full, old, change, 1)
			f.Add(full, other)
			f.Add(other, full)
		}
	}
	f.Add(`{}`, `{}`)
	type reading struct {
		event    protocol.Event
		entry    entry
		operands [2]operand
		rest     int
	}
	read := func(s *v3Scanner) (r reading) {
		if s.next() {
			s.record(&r.event, &r.entry)
			r.operands, r.rest = s.operands, len(s.text)-s.at
		}
		if s.broken() {
			r.rest = -1
		}
		return r
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		both := new(call).newV3Scanner([]byte(first+"\n"+second), v3EntryMembers)
		if read(&both); !both.broken() {
			alone := v3Scanner{scanner: both.scanner, call: new(call), members: v3EntryMembers}
			require.Equal(t, read(&alone), read(&both))
		}
	})
}

// FuzzCutter checks that messages lose nothing, and that each starts with a whole value.
func FuzzCutter(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	limits := api.Limits{MaxBody: 1 << 20, ReadTimeout: protocol.Duration(time.Minute)}
	f.Fuzz(func(t *testing.T, text []byte) {
		in := readAhead(iotest.OneByteReader(bytes.NewReader(text)))
		defer in.stop(func() {})
		sound, rest := valuesInARow(text), text
		for records := newCutter(t.Context(), in, limits); records.await() == nil; {
			message, err := io.ReadAll(records)
			require.NoError(t, err)
			require.NotEmpty(t, message)
			if end := jsonscan.Skip(message, 0); end > 0 && records.unread(len(message)-end) {
				message = message[:end]
			}
			var found bool
			rest, found = bytes.CutPrefix(rest[jsonscan.Space(rest, 0):], message)
			require.True(t, found)
			require.True(t, !sound || valuesInARow(message), "%q", message)
		}
		require.Equal(t, len(rest), jsonscan.Space(rest, 0))
	})
}

func TestNestingEndsAValueWhereTheScannerDoes(t *testing.T) {
	for _, value := range []string{`{"a":1]}`, `{"a":[1}`, `[{]`, `[}]`, `{"a":[{"}":"\\"}]}`, `"]"`} {
		text := []byte(value + `{}[]`)
		require.Equal(t, len(value), jsonscan.Skip(text, 0), value)
		require.Equal(t, len(value), new(nesting).advance(text), value)
	}
}

func valuesInARow(text []byte) bool {
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}
