package file_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/actors/gateways"
	"headgate/actors/gateways/file"
	"headgate/actors/gateways/gatewaytest"
	"headgate/protocol"
)

const (
	once      = `{"path":"in.jsonl"}`
	following = `{"path":"in.jsonl","follow":true,"poll":"2ms","linger":"1h"}`
)

// folder is a config's directory, and the engine that its gateway feeds.
type folder struct {
	*testing.T
	dir    string
	engine gatewaytest.Engine
}

func newFolder(t *testing.T) *folder {
	f := &folder{T: t, dir: filepath.Join(t.TempDir(), "odd [name]*")}
	require.NoError(t, os.Mkdir(f.dir, 0o700))
	return f
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) append(name, text string) {
	handle, err := os.OpenFile(f.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(f, err)
	_, err = handle.WriteString(text)
	require.NoError(f, err)
	require.NoError(f, handle.Close())
}

func (f *folder) write(name, text string) {
	require.NoError(f, os.WriteFile(f.path(name), []byte(text), 0o600))
}

func (f *folder) rename(from, to string) { require.NoError(f, os.Rename(f.path(from), f.path(to))) }

func (f *folder) setup(options string) gatewaytest.Setup {
	return gatewaytest.Setup{Kind: file.New, Options: options, Env: protocol.Env{Dir: f.dir}}
}

func (f *folder) start(options string) *gatewaytest.Running {
	return f.setup(options).Start(f, &f.engine)
}

func (f *folder) finish(options string) protocol.GatewayStatus {
	running := f.start(options)
	defer running.Stop()
	return running.AwaitState("finished")
}

// requireTaken compares the events so far, written as "version=data".
func (f *folder) requireTaken(want ...string) {
	f.Helper()
	var got []string
	ids := map[protocol.ID]bool{}
	for _, e := range f.engine.Events() {
		got, ids[e.ID] = append(got, e.Version+"="+string(e.Data)), true
	}
	require.Equal(f, want, got)
	require.Len(f, ids, len(got), "each event has an ID of its own")
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, err := z.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, z.Close())
	return out.String()
}

func TestConformance(t *testing.T) {
	for name, next := range map[string]func(f *folder, n int) string{
		"one file": func(*folder, int) string { return "in.jsonl" },
		"rotated at every write": func(f *folder, n int) string {
			if n > 0 {
				f.rename("in.jsonl", fmt.Sprintf("in.%04d.jsonl", n))
			}
			return "in.jsonl"
		},
		"a file for each write": func(_ *folder, n int) string { return fmt.Sprintf("in.%04d.jsonl", n) },
	} {
		t.Run(name, func(t *testing.T) {
			gatewaytest.Run(t, func(t *testing.T) gatewaytest.Source {
				f, writes := newFolder(t), 0
				write := func(text string) {
					f.append(next(f, writes), text)
					writes++
				}
				return gatewaytest.Source{
					Setup:  f.setup(`{"path":"in*.jsonl","follow":true,"poll":"2ms"}`),
					Finite: `{"path":"in*.jsonl"}`,
					Append: func(rows []gatewaytest.Row) {
						var text []byte
						for _, row := range rows {
							text = append(append(text, row.JSON()...), '\n')
						}
						write(string(text))
					},
					AppendBad: func() { write("{\"n\":\n") },
				}
			})
		})
	}
}

func TestWrongOptions(t *testing.T) {
	for options, want := range map[string]string{
		`{}`:                          "gateways[0].path: name the file",
		`{"path":"a[.jsonl"}`:         "gateways[0].path:",
		`{"path":"**/a"}`:             "gateways[0].path: **",
		`{"path":"a","format":"xml"}`: "gateways[0].format:",
		`{"path":"a","poll":"0s"}`:    "gateways[0].poll:",
		`{"path":"a","folow":true}`:   "gateways[0].folow:",
	} {
		_, err := gateways.New(gatewaytest.Setup{Kind: file.New, Options: options}.Config(nil))
		require.ErrorContains(t, err, want, options)
	}
}

func TestTheVersionIsTheLineNumber(t *testing.T) {
	f := newFolder(t)
	f.write("in.jsonl", "\ufeff1\r\n\r\n{\n4")
	status := f.finish(once)
	f.requireTaken("1=1", "4=4")
	require.Equal(t, "3", f.engine.DeadLetters()[0].Version)
	require.Equal(t, "4", status.Version)

	f.append("in.jsonl", "\n5\n")
	f.finish(once)
	f.requireTaken("1=1", "4=4", "5=5")
}

func TestAHalfWrittenLineWaits(t *testing.T) {
	f := newFolder(t)
	f.write("in.jsonl", "1\n23")
	running := f.start(following)
	running.Await("the lag", func() bool { return running.Status().Lag == 2 })
	running.Stop()
	running = f.start(following)
	f.append("in.jsonl", "45\n")
	running.AwaitEvents(2)
	f.requireTaken("1=1", "2=2345")
	running.Await("no lag", func() bool { return running.Status().Lag == 0 })
}

// Each change is made once while the gateway is paused with the file open, and once while it is down.
func TestAFileThatChanges(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*folder)
		want   []string
	}{
		"renamed with lines unread": {func(f *folder) {
			f.append("in.jsonl", "3\n")
			f.rename("in.jsonl", "old.log")
			f.write("in.jsonl", "4\n")
		}, []string{"3=3", "1=4"}},
		"rotated, and the new one starts the same": {func(f *folder) {
			f.rename("in.jsonl", "in.jsonl.1")
			f.write("in.jsonl", "1\n2\n")
		}, []string{"1=1", "2=2"}},
		"copied and truncated": {func(f *folder) {
			f.write("in.jsonl.1", "1\n2\n3\n")
			f.write("in.jsonl", "4\n")
		}, []string{"3=3", "1=4"}},
		"truncated":            {func(f *folder) { f.write("in.jsonl", "1\n") }, []string{"1=1"}},
		"rewritten and longer": {func(f *folder) { f.write("in.jsonl", "1\n7\n8\n") }, []string{"1=1", "2=7", "3=8"}},
		"replaced by a longer copy": {func(f *folder) {
			f.write("new", "1\n2\n3\n")
			f.rename("new", "in.jsonl")
		}, []string{"3=3"}},
		"replaced by another": {func(f *folder) {
			f.write("new", "7\n8\n")
			f.rename("new", "in.jsonl")
		}, []string{"1=7", "2=8"}},
	} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", down ", down), func(t *testing.T) {
				f := newFolder(t)
				f.write("in.jsonl", "1\n2\n")
				release := f.holdFirstCommit()
				running := f.start(following)
				running.AwaitEvents(2)
				if down {
					release()
					running.Stop()
					c.change(f)
					running = f.start(following)
				} else {
					c.change(f)
					release()
				}
				running.AwaitEvents(2 + len(c.want))
				running.Stop()
				f.finish(once)
				f.requireTaken(append([]string{"1=1", "2=2"}, c.want...)...)
			})
		}
	}
}

// holdFirstCommit keeps the gateway from hearing of its first commit of events until release.
func (f *folder) holdFirstCommit() (release func()) {
	held, release := context.WithCancel(f.Context())
	f.engine.Intercept(func(request *protocol.Request, commit func() *protocol.Report) *protocol.Report {
		report := commit()
		if len(request.Events) > 0 {
			<-held.Done()
		}
		return report
	})
	return release
}

func TestAFileThatLeavesIsReadToItsEnd(t *testing.T) {
	for name, leave := range map[string]func(*folder){
		"renamed": func(f *folder) { f.rename("in.jsonl", "old") },
		"deleted": func(f *folder) { require.NoError(f, os.Remove(f.path("in.jsonl"))) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t)
			f.write("in.jsonl", "1\n")
			release := f.holdFirstCommit()
			running := f.start(`{"path":"in.jsonl","follow":true,"poll":"2ms","linger":"10ms"}`)
			running.AwaitEvents(1)
			f.append("in.jsonl", "2\n3")
			leave(f)
			release()
			require.Contains(t, running.AwaitState("paused").LastError, "there is no file")
			f.write("in.jsonl", "1\n")
			running.AwaitEvents(4)
			f.requireTaken("1=1", "2=2", "3=3", "1=1")
		})
	}
}

func TestAFileRewrittenBetweenBatches(t *testing.T) {
	f := newFolder(t)
	f.write("in.jsonl", strings.Repeat("1111111\n", 100000))
	release := f.holdFirstCommit()
	running := f.start(once)
	first := len(running.AwaitEvents(1))
	f.write("in.jsonl", strings.Repeat("22\n", 20000))
	release()
	running.AwaitState("finished")
	require.Empty(t, f.engine.DeadLetters())
	require.Len(t, f.engine.Events(), first+20000)
	require.Equal(t, "22", string(f.engine.Events()[first].Data))
}

func TestAPatternReadsEachFormatInTheOrderOfNames(t *testing.T) {
	f := newFolder(t)
	f.write("d.tsv", "x\ty\n1\t2\n")
	f.write("a.json", "[1,2]")
	f.write("b.jsonl.gz", gzipped(t, "3\n"))
	f.write("c.jsonl", "")
	require.NoError(t, os.Mkdir(f.path("dir"), 0o700))
	require.NoError(t, os.Symlink("a.json", f.path("link.json")))
	for range 2 {
		require.Equal(t, "d.tsv:2", f.finish(`{"path":"*","untyped":true}`).Version)
		f.requireTaken("a.json:1=1", "a.json:1=2", "b.jsonl.gz:1=3", `d.tsv:2={"x":"1","y":"2"}`)
	}
}

func TestAFileThatCannotBeReadOnIsOneDeadLetter(t *testing.T) {
	f := newFolder(t)
	f.write("a.json", "[1,\n2 3]")
	f.write("b.json", "[4]")
	require.EqualValues(t, 1, f.finish(`{"path":"*.json"}`).DeadLetters)
	failure := f.engine.DeadLetters()[0].Failures()[0]
	require.Equal(t, "unreadable_file", failure.Code)
	require.Contains(t, failure.Message, "a.json:2:")

	f.write("a.json", "[1,\n2,3]")
	f.finish(`{"path":"*.json"}`)
	f.requireTaken("a.json:1=1", "a.json:2=2", "b.json:1=4", "a.json:2=3")
}

func TestAnArchiveThatIsStillBeingWrittenIsNoFault(t *testing.T) {
	f := newFolder(t)
	archive := gzipped(t, "1\n2\n")
	f.write("in.jsonl", archive[:len(archive)-12])
	running := f.start(following)
	running.Await("a first look", func() bool { return running.Status().Lag >= 0 })
	f.append("in.jsonl", archive[len(archive)-12:])
	running.AwaitEvents(2)
	running.Await("no lag", func() bool { return running.Status().Lag == 0 })
	f.requireTaken("1=1", "2=2")
	require.Empty(t, f.engine.DeadLetters())
}

func TestAnotherPathIsReadFromItsStart(t *testing.T) {
	f := newFolder(t)
	f.write("in.jsonl", "1\n")
	f.finish(once)
	f.append("in.jsonl", "2\n")
	f.write("other.jsonl", "1\n3\n")
	f.finish(`{"path":"other.jsonl"}`)
	f.requireTaken("1=1", "1=1", "2=3")
}

func TestTheDirectoryMayMoveWithTheConfig(t *testing.T) {
	f := newFolder(t)
	f.write("in.jsonl", "1\n")
	f.finish(once)
	f.dir = t.TempDir()
	f.write("in.jsonl", "1\n2\n")
	f.finish(once)
	f.requireTaken("1=1", "2=2")
}

func TestAMissingFilePausesAndIsNoFinish(t *testing.T) {
	for options, want := range map[string]string{
		once:                                    "there is no file",
		`{"path":"*.jsonl"}`:                    "no file matches",
		`{"path":"typo/*.jsonl","follow":true}`: "no file matches",
		`{"path":"."}`:                          "not a regular file",
	} {
		running := newFolder(t).start(options)
		require.Contains(t, running.AwaitState("paused").LastError, want)
		require.ErrorContains(t, running.Probe(t.Context())[0], want)
	}
}

type lateSchema struct {
	protocol.Schemas
	registered context.Context
}

func (s lateSchema) Resolve(_ context.Context, name string) (protocol.SchemaRef, error) {
	if s.registered.Err() == nil {
		return protocol.SchemaRef{}, protocol.Problemf(protocol.CodeNoSchema, "no subject %s", name)
	}
	return protocol.SchemaRef{ID: 1}, nil
}

// Text has a default that does not fit, which outside registries let pass.
func (lateSchema) Text(context.Context, int) (string, error) {
	return `{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"zip","type":"string","default":null}]}`, nil
}

func TestATableWaitsForTheSchemaThatTypesIt(t *testing.T) {
	f := newFolder(t)
	f.write("in.csv", "id;zip\n1;01234\nx;2\n")
	registered, register := context.WithCancel(context.Background())
	setup := f.setup(`{"path":"in.csv"}`)
	setup.Env.Schemas = lateSchema{registered: registered}
	running := setup.Start(t, &f.engine)
	require.Contains(t, running.AwaitState("paused").LastError, "no subject test-value")
	register()
	running.AwaitState("finished")
	f.requireTaken(`2={"id":1,"zip":"01234"}`)
	require.Equal(t, "x;2", string(f.engine.DeadLetters()[0].Data))
}

func TestAnUnknownColumnStopsATableUnlessRelaxed(t *testing.T) {
	f := newFolder(t)
	f.write("in.csv", "id,zip,note\n1,2,3\n")
	registered, register := context.WithCancel(context.Background())
	register()
	setup := f.setup(`{"path":"in.csv"}`)
	setup.Env.Schemas = lateSchema{registered: registered}
	setup.Start(t, &f.engine).AwaitState("finished")
	require.Contains(t, f.engine.DeadLetters()[0].Failures()[0].Message, `"note" is not a field`)

	setup.Spec.Validation = protocol.Relaxed
	setup.Start(t, &f.engine).AwaitState("finished")
	f.requireTaken(`2={"id":1,"zip":"2","note":"3"}`)
}

// discard is an engine that takes everything and keeps nothing.
type discard struct{ gatewaytest.Engine }

func (*discard) Submit(context.Context, *protocol.Request) *protocol.Report {
	return &protocol.Report{Outcome: protocol.Produced}
}

// BenchmarkLines measures the gateway and its runner, for each line of 400 bytes.
func BenchmarkLines(b *testing.B) {
	const lines = 100000
	path := filepath.Join(b.TempDir(), "in.jsonl")
	require.NoError(b, os.WriteFile(path, []byte(strings.Repeat(`"`+strings.Repeat("x", 397)+"\"\n", lines)), 0o600))
	config := gatewaytest.Setup{Kind: file.New, Options: fmt.Sprintf(`{"path":%q}`, path)}.Config(&gatewaytest.Engine{})
	config.Engine = &discard{}
	b.ReportAllocs()
	for b.Loop() {
		set, err := gateways.New(config)
		require.NoError(b, err)
		ctx, cancel := context.WithCancel(b.Context())
		go set.Run(ctx)
		<-set.Finished()
		cancel()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*lines), "ns/line")
}
