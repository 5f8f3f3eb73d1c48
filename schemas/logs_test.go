package schemas

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

var discard = slog.New(slog.DiscardHandler)

// disk is a node's local copy.
type disk struct {
	entries [][]byte
	err     error
}

func (d *disk) Load() ([][]byte, error) { return d.entries, nil }

func (d *disk) Append(entries ...[]byte) error {
	if d.err == nil {
		d.entries = append(d.entries, entries...)
	}
	return d.err
}

// topic is a shared log in memory, which can fail as Kafka does.
type topic struct {
	mu       sync.Mutex
	entries  [][]byte
	err      error
	loseAcks bool // Append writes, and then fails
	silent   bool // Wait does not tell of new entries
	reads    int
}

var errRefused = errors.New("connection refused")

func (l *topic) with(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *topic) fail(err error) { l.with(func() { l.err = err }) }
func (l *topic) Close()         {}
func (l *topic) String() string { return "the test topic" }

func (l *topic) Open(context.Context) (err error) {
	l.with(func() { err = l.err })
	return err
}

func (l *topic) Read(_ context.Context, from int64) ([][]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reads++
	if from > int64(len(l.entries)) {
		return nil, errors.New("offset out of range")
	}
	return slices.Clone(l.entries[from:]), l.err
}

func (l *topic) Wait(ctx context.Context, number int64) (err error) {
	for ready := false; !ready && err == nil; {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
		l.with(func() { ready, err = !l.silent && int64(len(l.entries)) != number, l.err })
	}
	return err
}

func (l *topic) Append(_ context.Context, entry []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	if l.entries = append(l.entries, entry); l.loseAcks {
		return errors.New("request timed out")
	}
	return nil
}

type testNode struct {
	*Registry
	catalog *Catalog
	t       *testing.T
}

func startNode(t *testing.T, local *disk, shared Log) testNode {
	t.Helper()
	c, err := OpenCatalog(t.Context(), local, shared, discard)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return testNode{NewRegistry(c), c, t}
}

func (n testNode) add(subject, text string) protocol.SchemaRef {
	n.t.Helper()
	ref, err := n.Register(n.t.Context(), subject, text)
	require.NoError(n.t, err)
	return ref
}

func (n testNode) resolve(name string) protocol.SchemaRef {
	n.t.Helper()
	ref, err := n.Resolve(n.t.Context(), name)
	require.NoError(n.t, err)
	return ref
}

func (n testNode) text(id int) string {
	n.t.Helper()
	d, err := n.Directory().ByID(n.t.Context(), id)
	require.NoError(n.t, err)
	return d.Text
}

// load registers one schema file.
func (n testNode) load(stream, text string) error {
	dir := n.t.TempDir()
	require.NoError(n.t, os.WriteFile(filepath.Join(dir, stream+".avsc"), []byte(text), 0o600))
	return n.LoadDir(n.t.Context(), dir)
}

func (n testNode) candidateVersions(name string) (list []int) {
	n.t.Helper()
	versions, err := n.Candidates(n.t.Context(), name, 0)
	require.NoError(n.t, err)
	for _, v := range versions {
		list = append(list, v.Version)
	}
	return list
}

// withFields returns a record schema. Each field is "name:type", or "name:type=default".
func withFields(fields ...string) string {
	for i, field := range fields {
		name, rest, _ := strings.Cut(field, ":")
		kind, value, _ := strings.Cut(rest, "=")
		if value != "" {
			value = `,"default":` + value
		}
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%q%s}`, name, kind, value)
	}
	return `{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`
}

func requireProblem(t *testing.T, code string, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, protocol.AsProblem(err, "").Code, err.Error())
}
