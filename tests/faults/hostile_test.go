package faults

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

// bomb returns a body that decompresses to a gigabyte: many copies of one frame.
func bomb(t *testing.T, compress func(io.Writer) io.WriteCloser) string {
	var frame bytes.Buffer
	w := compress(&frame)
	_, err := w.Write(bytes.Repeat([]byte{' '}, 1<<20))
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return strings.Repeat(frame.String(), 1<<10)
}

// Each body is about as large as the default limits let it be. The cap on time is on the server's
// CPU, which a busy machine does not stretch.
func TestHostileBodies(t *testing.T) {
	t.Parallel()
	const room, mostRecords, cpuCap = 16<<20 - 100, 250_000, 5.0
	fill := func(before, unit, after string) func() string {
		return func() string { return before + strings.Repeat(unit, room/len(unit)) + after }
	}
	text := func(unit string, count int) func() string {
		return func() string { return strings.Repeat(unit, count) }
	}
	manyFields := func() string {
		body := []byte(`{"n":1,"k":"","pad":""`)
		for i := 0; len(body) < room; i++ {
			body = fmt.Appendf(body, `,"f%x":0`, i)
		}
		return string(body) + "}"
	}
	gzipBomb := func() string { return bomb(t, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }) }
	zstdBomb := func() string {
		return bomb(t, func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z })
	}

	long := strings.Repeat("x", 8000)

	s, l := serve(t, "", "a", "hostile"), newLedger("a", mix{})
	var mostCPU float64
	for _, c := range []struct {
		name, encoding, query string
		body                  func() string
		statuses              []int
	}{
		{"gzip bomb", "gzip", "", gzipBomb, []int{413}},
		{"zstd bomb", "zstd", "", zstdBomb, []int{413}},
		{"zstd frame that asks for a 2 GiB window", "zstd", "", text("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00", 1), []int{400, 413}},
		{"open brackets", "", "", fill("", "[", ""), []int{400, 422}},
		{"nested objects", "", "", fill("", `{"n":`, ""), []int{400, 422}},
		{"millions of records", "", "", fill("", "0 ", ""), []int{413}},
		{"only invalid records", "", "", text("{}\n", mostRecords), []int{422}},
		{"only invalid records, skipped", "", "&on_invalid=skip", text("{}\n", mostRecords), []int{422}},
		{"long metadata on each dead letter", "", "&on_invalid=skip&meta.m=" + long, text("{}\n", mostRecords), []int{413}},
		{"long key on each record", "", "&ack=persisted&key=" + long, text(`{"n":1,"k":"","pad":""}`, mostRecords), []int{413}},
		{"only broken envelopes", "", "&envelope=event", text("[]\n{}\n", mostRecords/2), []int{422}},
		{"the most records", "", "&key_path=k", text(`{"n":1,"k":"key","pad":"abcdefghijklmnopqrstuvwxyz0123456789"}`, mostRecords), []int{200}},
		{"endless number", "", "", fill(`{"k":"","pad":"","n":`, "9", "}"), []int{422}},
		{"endless fraction", "", "", fill(`{"k":"","pad":"","n":1.`, "0", "1}"), []int{422}},
		{"huge exponent", "", "", text(`{"k":"","pad":"","n":1e999999999}`, mostRecords), []int{422}},
		{"endless string", "", "", fill(`{"n":1,"k":"","pad":"`, "x", ""), []int{400, 422}},
		{"only escapes", "", "", fill(`{"n":1,"k":"","pad":"`, `\u0000`, `"}`), []int{200}},
		{"not UTF-8", "", "", fill(`{"n":1,"k":"","pad":"`, "\xff", `"}`), []int{400, 422}},
		{"endless name", "", "", fill(`{"`, "x", `":0}`), []int{422}},
		{"one field many times", "", "", fill(`{"k":"","pad":""`, `,"n":1`, "}"), []int{422}},
		{"a million unknown fields", "", "", manyFields, []int{422}},
		{"a million unknown fields, dropped", "", "&validation=relaxed", manyFields, []int{200}},
	} {
		header := http.Header{}
		if c.encoding != "" {
			header.Set("Content-Encoding", c.encoding)
		}
		before := s.metric(t, "process_cpu_seconds_total")
		r, err := s.ingest(t.Context(), "hostile?timeout=2m"+c.query, header, []byte(c.body()))
		require.NoError(t, err, c.name)
		cpu := s.metric(t, "process_cpu_seconds_total") - before
		t.Logf("%s: %d after %.2f s of CPU; %d MB resident so far", c.name, r.status, cpu, s.peakMemory(t)/1e6)
		require.Contains(t, c.statuses, r.status, "%s: %.300v", c.name, fmt.Sprint(r.Errors))
		require.Less(t, cpu, cpuCap, c.name)
		require.Less(t, r.length, 64<<10, "%s: the reply is too long", c.name)
		require.True(t, l.send(t.Context(), s.postPatiently, l.pack(protocol.Persisted, "x")), "after %s", c.name)
		mostCPU = max(mostCPU, cpu)
	}
	t.Logf("at most %.2f s of CPU for a body, and %d MB resident", mostCPU, s.peakMemory(t)/1e6)
	require.Less(t, s.peakMemory(t), int64(1<<30))
	s.awaitDrained(t, "a")
	l.verify(t, s.stored(t, "a"))
}
