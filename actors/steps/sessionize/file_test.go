package sessionize_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors/steps/sessionize"
)

// run sorts in so little memory that all but the smallest files go through the disk.
func run(t *testing.T, f sessionize.File, name, text string) (string, []string, error) {
	var out strings.Builder
	var refused []string
	f.Into, f.Memory, f.TempDir = cmp.Or(f.Into, sessionize.DefaultInto), 2<<10, t.TempDir()
	f.Refused = func(line int64, err error) { refused = append(refused, fmt.Sprintf("%d: %v", line, err)) }
	f.Warn = func(message string) { refused = append(refused, message) }
	err := f.Run(t.Context(), strings.NewReader(text), name, &out)
	return out.String(), refused, err
}

var idPattern = regexp.MustCompile(`[-0-9a-f]{36}`)

// lettered replaces each session's ID by a capital letter, in order of appearance.
func lettered(text string) string {
	var ids []string
	return idPattern.ReplaceAllStringFunc(text, func(id string) string {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
		return string(rune('A' + slices.Index(ids, id)))
	})
}

func TestFilesKeepTheirFormat(t *testing.T) {
	for _, c := range []struct{ name, in, countBy, want string }{
		{"a.jsonl", `{"k":2,"t":5}` + "\n" + `{"k":1.0,"t":61001,"n":1.10}` + "\n" + `{"k":"1","t":1000}`, "",
			`{"k":"1","t":1000,"session_id":"A"}` + "\n" + `{"k":1.0,"t":61001,"n":1.10,"session_id":"B"}` + "\n" + `{"k":2,"t":5,"session_id":"C"}` + "\n"},
		{"a.json", `[{"k":1,"t":2},{"k":1,"t":1}]`, "", "[\n" + `{"k":1,"t":1,"session_id":"A"},` + "\n" + `{"k":1,"t":2,"session_id":"A"}` + "\n]\n"},
		{"a.csv", "k,t,note\r\n1.0,61000,\"a,\nb\",,\r\n1,1000,c\r\n", "", "k,t,note,session_id\n1,1000,c,A\n1.0,61000,\"a,\nb\",A\n"},
		{"a.csv", "Visits\nK;T\n1;31.01.2010 09:01\n1;31.01.2010 09:00\n", "", "K;T;session_id\n1;31.01.2010 09:00;A\n1;31.01.2010 09:01;A\n"},
		{"a.tsv", "k\tt\n", "", "k\tt\tsession_id\n"},
		{"a.jsonl", "", "", ""},
		{"a.csv", "k,t,url\n1,1,\"a,b\"\n1,2,\"a,b\"\n2,1,\"a,b\"\n2,2,c\n", "url", "url,sessions\n\"a,b\",2\nc,1\n"},
		{"a.jsonl", `{"k":1,"t":1,"u":"/"}` + "\n" + `{"k":2,"t":1,"u":"\/"}` + "\n" + `{"k":2,"t":2}`, "u",
			`{"u":"/","sessions":2}` + "\n" + `{"u":null,"sessions":1}` + "\n"},
	} {
		out, refused, err := run(t, sessionize.File{Key: "k", Time: "t", Timeout: time.Minute, CountBy: c.countBy}, c.name, c.in)
		require.NoError(t, err, c.in)
		require.Empty(t, refused, c.in)
		require.Equal(t, c.want, lettered(out), c.in)
	}
}

func TestDataFuSessionCounts(t *testing.T) {
	var rows []string
	for page, visits := range dataFu {
		for clock := range strings.FieldsSeq(visits) {
			rows = append(rows, fmt.Sprintf("2010-01-01T%sZ\t%d\t%d\n", clock, page, 100+page))
		}
	}
	slices.Reverse(rows)
	f := sessionize.File{Key: "member_id", Time: "visit_date", Timeout: 30 * time.Minute, CountBy: "url"}
	out, _, err := run(t, f, "views.tsv", "visit_date\tmember_id\turl\n"+strings.Join(rows, ""))
	require.NoError(t, err)
	require.Equal(t, "url\tsessions\n100\t2\n101\t5\n102\t1\n", out)
}

func TestFaultsOfAFile(t *testing.T) {
	f := sessionize.File{Key: "k", Time: "t", Timeout: time.Minute}
	out, refused, err := run(t, f, "a.jsonl", "{\"k\":1,\"t\":1}\n{\"t\":1}\n[]\n{\"k\":1\n{\"k\":1}\n")
	require.NoError(t, err)
	require.Equal(t, `{"k":1,"t":1,"session_id":"A"}`+"\n", lettered(out))
	require.Equal(t, []string{
		"2: k: the session's key is missing",
		"3: expected an object, got an array",
		"4: invalid JSON at column 7: the text ends inside an array or object",
		"5: t: the event's time is missing",
	}, refused)

	_, warned, err := run(t, f, "a.csv", "k,t\n1,1700000000\n")
	require.NoError(t, err)
	require.Contains(t, warned[0], "look like seconds")

	_, _, err = run(t, f, "a.csv", "k,when,session_id\n1,1,x\n")
	require.ErrorContains(t, err, `has no column "t"`)
	require.ErrorContains(t, err, `has a column "session_id" already`)
}

func TestMisnamedFieldsSayWhatToDo(t *testing.T) {
	_, _, err := run(t, sessionize.File{Key: "k", Time: "t"}, "a.tsv", "2010-01-01\t1\t/a\n2010-01-02\t1\t/b\n")
	require.ErrorContains(t, err, "--columns")

	_, warnings, err := run(t, sessionize.File{Key: "k", Time: "t", CountBy: "ulr"}, "a.jsonl", `{"k":1,"t":1,"url":"/"}`)
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], `no record has the field "ulr"`)
}
