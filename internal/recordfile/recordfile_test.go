package recordfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// drain returns "LINE JSON" or "LINE ! fault" for each record, then any error.
func drain(r *Reader) (got []string) {
	for {
		record, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return got
		case err != nil:
			return append(got, err.Error())
		case record.Fault != nil:
			got = append(got, fmt.Sprintf("%d ! %v", record.Line, record.Fault))
		default:
			got = append(got, fmt.Sprintf("%d %s", record.Line, record.JSON))
		}
	}
}

func readText(name, text string, options Options) []string {
	r := NewReader(strings.NewReader(text), name, options)
	defer r.Close()
	return drain(r)
}

func gzipped(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return out.String()
}

func zstandard(text string) string {
	z, _ := zstd.NewWriter(nil)
	defer z.Close()
	return string(z.EncodeAll([]byte(text), nil))
}

func utf16(text string) string {
	out, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return out
}

var samples = []struct {
	name, text string
	want       []string
}{
	{"a.jsonl", "{\"a\":1}\n\n  \n[1,2]\n{broken\n\"é😀\"", []string{`1 {"a":1}`, `4 [1,2]`, `5 {broken`, `6 "é😀"`}},
	{"a.json", "[\n {\"a\": \"]\\\"\"},\n {\n  \"b\": [2]\n }, 3\n]\n[]\n[4]\n", []string{`2 {"a": "]\""}`, `3 {"b":[2]}`, `5 3`, `8 4`}},
	{"stdin", "{\n \"a\": 1\n}\n{\"b\":2}{\"c\":3}\n", []string{`1 {"a":1}`, `4 {"b":2}`, `4 {"c":3}`}},
	{"stdin", "{\"a\":1}\n{\"b\":\n{\"c\":3}\n", []string{`1 {"a":1}`, `2 {"b":`, `3 {"c":3}`}},
	{"a.csv", "a,b\n1,\"x\n\"\"y\"\"\"\n,\n2,é\n", []string{`2 {"a":"1","b":"x\n\"y\""}`, `5 {"a":"2","b":"é"}`}},
	{"misnamed.jsonl", "[\n {\"a\":1}\n]", []string{`2 {"a":1}`}},
	{"a.tsv", "a\tb\n1,5\t2\n3\t4", []string{`2 {"a":"1,5","b":"2"}`, `3 {"a":"3","b":"4"}`}},
}

var savings = map[string]func(string) string{
	"plain":   func(s string) string { return s },
	"windows": func(s string) string { return utf8Mark + strings.ReplaceAll(s, "\n", "\r\n") },
	"utf-16":  utf16,
	"gzip":    gzipped,
	"zstd":    func(s string) string { return zstandard(utf16(s)) },
}

func TestEverySavingGivesTheSameRecords(t *testing.T) {
	for _, sample := range samples {
		for saving, save := range savings {
			text := save(sample.text)
			require.Equal(t, sample.want, readText(sample.name, text, Options{}), saving)
			trickle := NewReader(iotest.OneByteReader(strings.NewReader(text)), sample.name, Options{})
			require.Equal(t, sample.want, drain(trickle), saving)
			trickle.Close()
		}
	}
}

func TestResumingAfterAnyRecordGivesTheRest(t *testing.T) {
	for _, sample := range samples {
		for saving, save := range savings {
			text := save(sample.text)
			r := NewReader(strings.NewReader(text), sample.name, Options{})
			for i := range sample.want {
				_, err := r.Next()
				require.NoError(t, err)
				rest := readText(sample.name, text, Options{From: r.Position()})
				require.Equal(t, strings.Join(sample.want[i+1:], "\n"), strings.Join(rest, "\n"), saving)
			}
			r.Close()
		}
	}
}

type countingFile struct {
	*strings.Reader
	read int
}

func (f *countingFile) Read(into []byte) (int, error) {
	n, err := f.Reader.Read(into)
	f.read += n
	return n, err
}

func TestResumingAPlainFileSeeks(t *testing.T) {
	const rows = 1 << 20
	text := "a,b\n" + strings.Repeat("1,2\n", rows) + "3,4\n"
	file := &countingFile{Reader: strings.NewReader(text)}
	got := drain(NewReader(file, "a.csv", Options{From: Position{Offset: int64(len(text) - 4), Line: rows + 1}}))
	require.Equal(t, []string{`1048578 {"a":"3","b":"4"}`}, got)
	require.Less(t, file.read, 2*bufferSize)
	require.Contains(t, readText("a.csv", text, Options{From: Position{Offset: int64(len(text) + 1)}})[0], "shorter than")
}

func TestFollowingHoldsBackWhatIsHalfWritten(t *testing.T) {
	for _, sample := range samples {
		for _, saving := range []string{"plain", "windows", "utf-16"} {
			var file bytes.Buffer
			var got []string
			r := NewReader(&file, sample.name, Options{Follow: true})
			for _, c := range []byte(savings[saving](sample.text)) {
				file.WriteByte(c)
				got = append(got, drain(r)...)
			}
			r.Finish()
			require.Equal(t, sample.want, append(got, drain(r)...), saving)
		}
	}
}

func TestALineOverTheLimitFailsAloneInBoundedMemory(t *testing.T) {
	r := NewReader(strings.NewReader("1\n"+strings.Repeat("x", 8*bufferSize)+"\n2\n"), "a.jsonl", Options{MaxRecord: 1024})
	require.Equal(t, []string{"1 1", "2 ! the line is longer than the limit of 1.0 KiB", "3 2"}, drain(r))
	require.Len(t, r.in.buffer, bufferSize)
}

func TestAFileThatCannotBeReadSaysWhy(t *testing.T) {
	whole := gzipped(strings.Repeat("{}\n", 10))
	for _, c := range [][3]string{
		{"a.json", "[1,\n2", "a.json:2: the file ends before the array's closing ]"},
		{"a.json", "[1\n 2]", "a.json:2: expected , or ] after a record"},
		{"a.json", "[{\"a\":\"x},\n{}]", "a.json:1: a string in the record that starts here is not closed"},
		{"a.json", "[1] x", "comes after the array's closing ]"},
		{"a.json", "[[" + strings.Repeat("1,", 2000), "longer than the limit"},
		{"a.csv", "a,b\n1,2\n\"3,4\n5,6\n", "a.csv:3: a quote in the row that starts here is never closed"},
		{"a.csv", "a,b,a\n1,2,3\n", `the column "a" fills the same field`},
		{"a.csv", "PK\x03\x04....", "an Excel workbook"},
		{"a.csv", utf16("a,b\n1,2\n")[2:], "set the charset option to utf-16le"},
		{"a.jsonl.gz", whole[:len(whole)-3], "cut short"},
	} {
		got := readText(c[0], c[1], Options{MaxRecord: 1024})
		require.Contains(t, got[len(got)-1], c[2])
	}
	require.Empty(t, readText("a.csv", "", Options{}))
	require.Empty(t, readText("stdin", "\n", Options{}))
}

func FuzzReader(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.name, sample.text)
	}
	f.Add("a.csv", cleanOrders)
	f.Fuzz(func(t *testing.T, name, text string) {
		for _, options := range []Options{{}, {Guess: true}, {Schema: orderSchema}} {
			r := NewReader(strings.NewReader(text), name, options)
			for record, err := r.Next(); err == nil; record, err = r.Next() {
				require.NotContains(t, string(record.JSON), "\n")
				if r.Table() != nil && record.Fault == nil {
					require.True(t, json.Valid(record.JSON), "%s", record.JSON)
				}
			}
			r.Close()
		}
	})
}
