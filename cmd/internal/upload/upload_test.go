package upload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate"
	"headgate/api/client"
	"headgate/protocol"
)

type silent struct{}

func (silent) Advance(_, _, _ int64) {}
func (silent) Fault(Fault)           {}
func (silent) Note(string)           {}

// startServer runs a real server, whose bodies are small and whose stream "numbers" takes longs.
func startServer(t *testing.T) string {
	t.Helper()
	cfg := headgate.DefaultConfig()
	cfg.Listen, cfg.DataDir, cfg.Schemas.Dir, cfg.Limits.MaxBody = "127.0.0.1:0", t.TempDir(), t.TempDir(), 4096
	require.NoError(t, os.WriteFile(filepath.Join(cfg.Schemas.Dir, "numbers.avsc"), []byte(`"long"`), 0o600))
	server, err := headgate.New(t.Context(), cfg, headgate.Options{Kinds: headgate.Builtin(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	ended := make(chan error)
	go func() { ended <- server.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	return server.URL()
}

type tripFunc func(*http.Request) (*http.Response, error)

func (f tripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func connect(t *testing.T, url string, trip http.RoundTripper) *client.Client {
	t.Helper()
	c, err := client.New(url, client.Options{RetryFor: -1, HTTPClient: &http.Client{Transport: trip}})
	require.NoError(t, err)
	return c
}

// losingReply lets a request reach the server, and loses the reply to the nth that is taken.
func losingReply(n int, then func()) tripFunc {
	return func(r *http.Request) (*http.Response, error) {
		response, err := http.DefaultTransport.RoundTrip(r)
		if err == nil && response.StatusCode == http.StatusOK {
			if n--; n == 0 {
				then()
				_ = response.Body.Close()
				return nil, io.ErrUnexpectedEOF
			}
		}
		return response, err
	}
}

func stored(t *testing.T, url string) (values []string) {
	t.Helper()
	require.NoError(t, connect(t, url, nil).Read(t.Context(), "numbers", client.ReadOptions{}, func(line []byte) error {
		var record client.Record
		err := json.Unmarshal(line, &record)
		values = append(values, string(record.Value))
		return err
	}))
	return values
}

func newJob(t *testing.T, lines []string) Job {
	t.Helper()
	dir := t.TempDir()
	job := Job{Stream: "numbers", Files: []string{filepath.Join(dir, "in.jsonl")}, BatchRecords: 700, Checkpoint: filepath.Join(dir, "checkpoint")}
	require.NoError(t, os.WriteFile(job.Files[0], []byte(strings.Join(lines, "\n")), 0o600))
	return job
}

func TestResumingAfterKillsSendsAndRejectsEachRecordOnce(t *testing.T) {
	var lines, good []string
	var bad []int64
	for i := range 3000 {
		line := fmt.Sprint(1_000_000 + i)
		switch {
		case i == 5:
			line, bad = strings.Repeat("9", 5000), append(bad, int64(i+1)) // more than a body may hold
		case i%97 == 0, i > 1000 && i < 1350: // more than a reply lists
			line, bad = "true", append(bad, int64(i+1))
		default:
			good = append(good, line)
		}
		lines = append(lines, line)
	}
	url, job := startServer(t), newJob(t, lines)
	job.Rejects = job.Checkpoint + ".rejects"

	var result Result
	for kills := 0; ; kills++ {
		require.Less(t, kills, 200)
		// A killed process saves nothing more, so the checkpoint is put back as it was then.
		var atKill []byte
		var err error
		result, err = Run(t.Context(), connect(t, url, losingReply(2, func() { atKill, _ = os.ReadFile(job.Checkpoint) })), job, silent{})
		if err == nil {
			require.Greater(t, kills, 4)
			break
		}
		require.ErrorIs(t, err, client.ErrUnknown)
		require.NoError(t, os.WriteFile(job.Checkpoint, atKill, 0o600))
		job.Resume, job.BatchRecords = true, 300+kills*37
	}
	require.Equal(t, Result{Sent: int64(len(good)), Rejected: int64(len(bad))}, result)
	require.Equal(t, good, stored(t, url))

	text, err := os.ReadFile(job.Rejects)
	require.NoError(t, err)
	var rejected []int64
	for line := range strings.Lines(string(text)) {
		var fault Fault
		require.NoError(t, json.Unmarshal([]byte(line), &fault))
		require.Equal(t, lines[fault.Line-1], fault.Text)
		rejected = append(rejected, fault.Line)
	}
	require.Equal(t, bad, rejected)
}

func TestResumingStopsWhereItCouldDuplicate(t *testing.T) {
	url, job := startServer(t), newJob(t, []string{"1", "2"})
	result, err := Run(t.Context(), connect(t, url, losingReply(1, func() {})), job, silent{})
	require.ErrorIs(t, err, client.ErrUnknown)
	require.True(t, result.Resumable)
	job.Resume = true

	require.NoError(t, os.WriteFile(job.Files[0], []byte("1\n3\n"), 0o600))
	_, err = Run(t.Context(), connect(t, url, nil), job, silent{})
	require.ErrorContains(t, err, "have changed there since")

	state, err := loadCheckpoint(job.Checkpoint)
	require.NoError(t, err)
	state.InFlight.At = time.Now().Add(-24 * time.Hour)
	require.NoError(t, state.save(false))
	_, err = Run(t.Context(), connect(t, url, nil), job, silent{})
	require.ErrorContains(t, err, "--force")
	require.Equal(t, []string{"1", "2"}, stored(t, url))
}

func TestRecordsFromAPipeDoNotWaitForItsEnd(t *testing.T) {
	url, job := startServer(t), newJob(t, nil)
	pipe, feed := io.Pipe()
	defer feed.Close()
	job.Files, job.Stdin, job.Send.Ack = []string{stdin}, pipe, new(protocol.Replicated)
	go func() { _, _ = io.WriteString(feed, "7\n") }()

	// The run is interrupted once the record is stored, while the pipe is still open.
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	_, err := Run(ctx, connect(t, url, losingReply(1, interrupt)), job, silent{})
	require.Error(t, err)
	require.Equal(t, []string{"7"}, stored(t, url))
}
