package api

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

func compressed(w io.WriteCloser, out *strings.Builder, text string) string {
	_, _ = io.WriteString(w, text) // a Builder takes every write
	_ = w.Close()
	return out.String()
}

func gzipped(text string) string {
	var out strings.Builder
	return compressed(gzip.NewWriter(&out), &out, text)
}

func zstded(text string) string {
	var out strings.Builder
	w, _ := zstd.NewWriter(&out) // fails only on bad options
	return compressed(w, &out, text)
}

// wire is a connection on which a test writes HTTP by hand.
type wire struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (s *site) dial(call string, headers ...string) *wire {
	s.t.Helper()
	conn, err := s.server.Client().Transport.(*http.Transport).DialContext(s.t.Context(), "tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	w := &wire{conn, s.t, bufio.NewReader(conn)}
	w.send(call + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: localhost", "\r\n"), "\r\n"))
	return w
}

func (w *wire) send(text string) {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	require.NoError(w.t, err)
}

func (w *wire) answer() answer {
	w.t.Helper()
	response, err := http.ReadResponse(w.replies, nil)
	require.NoError(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)
	return answer{w.t, response.StatusCode, response.Header, string(text)}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, time.Millisecond)
}

func TestCompressedBodies(t *testing.T) {
	s := newSite(t, Config{Limits: Limits{MaxBody: 64 << 10}})
	for encoding, compress := range map[string]func(string) string{"gzip": gzipped, "ZSTD": zstded} {
		header := "Content-Encoding: " + encoding
		s.do("POST /v1/ingest/s", compress("1 2")+compress(" 3"), header).is(200)
		require.Equal(t, []string{"1", "2", "3"}, dataOf(s.engine.last(t)))

		whole := compress(strings.Repeat("{}\n", 1000))
		s.do("POST /v1/ingest/s", whole[:len(whole)-3], header).fails(400, "bad_body", "EOF")
		s.do("POST /v1/ingest/s", `{"not":"compressed"}`, header).fails(400, "bad_body", strings.ToLower(encoding))
		s.do("POST /v1/ingest/s", compress(strings.Repeat(" ", 4<<20)), header).fails(413, "body_too_large", "64 KiB")
	}
	s.do("POST /v1/ingest/s", "{}", "Content-Encoding: br").fails(415, "unsupported_encoding", `"br"`)
	require.Len(t, s.engine.submitted, 2)
}

func TestSizeLimitsAreExact(t *testing.T) {
	s := newSite(t, Config{Limits: Limits{MaxBody: 10_000, MaxRecords: 3, MaxHeader: 1 << 10}})
	full := "1" + strings.Repeat(" ", 9_999)
	s.do("POST /v1/ingest/s", full).is(200)
	s.do("POST /v1/ingest/s", full+" ").fails(413, "body_too_large", "max_body_bytes")
	chunked := s.dial("POST /v1/ingest/s", "Transfer-Encoding: chunked")
	chunked.send(fmt.Sprintf("%x\r\n%s \r\n0\r\n\r\n", len(full)+1, full))
	chunked.answer().fails(413, "body_too_large", "max_body_bytes")

	s.do("POST /v1/ingest/s", "1 2 3").is(200)
	s.do("POST /v1/ingest/s", "1 2 3 4").fails(413, "too_many_records", "max_records")
	s.dial("GET /healthz", "Cookie: "+strings.Repeat("x", 16<<10)).answer().is(431)
}

func TestMetadataTimesRecordsIsBounded(t *testing.T) {
	s := newSite(t, Config{})
	call := "POST /v1/ingest/s?meta.x=" + strings.Repeat("m", 4095)
	s.do(call, strings.Repeat("1 ", 16384)).is(200)
	s.do(call, strings.Repeat("1 ", 16385)).fails(413, "too_many_records", "16384 records")
}

func TestRefusalReachesASenderThatWritesFirst(t *testing.T) {
	s := newSite(t, Config{})
	s.door.lingerTime = time.Minute
	w := s.dial("POST /v1/ingest/s", "Content-Length: 20000000")
	w.send(strings.Repeat(" ", 20_000_000))
	w.answer().fails(413, "body_too_large", "16 MiB")

	liar := s.dial("POST /v1/ingest/s", "Content-Length: 999999999999")
	liar.answer().fails(413, "body_too_large", "16 MiB")
}

func TestLargeBodiesKeepTheirConnection(t *testing.T) {
	s := newSite(t, Config{})
	w := s.dial("POST /v1/ingest/s", "Content-Length: 1000000")
	w.send("1" + strings.Repeat(" ", 999_999))
	w.answer().is(200)
	w.send("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
	w.answer().is(200)
}

func TestBytesAreAdmittedAsTheyArrive(t *testing.T) {
	s := newSite(t, Config{})
	s.engine.budget = 100_000
	w := s.dial("POST /v1/ingest/s", "Content-Length: 16000000")
	eventually(t, func() bool { return s.engine.bytes.Load() == firstAdmission })
	w.send(strings.Repeat(" ", 50_000))
	eventually(t, func() bool { return s.engine.bytes.Load() == 50_000 })
	s.do("POST /v1/ingest/s", "{}").is(200)
	s.do("POST /v1/ingest/s", strings.Repeat("1 ", 2000)).fails(429, "overloaded", "in flight")
	w.send(strings.Repeat(" ", 60_000))
	w.answer().fails(429, "overloaded", "in flight")
}

func TestStalledSenderIsCutOff(t *testing.T) { synctest.Test(t, testStalledSender) }

func testStalledSender(t *testing.T) {
	s := siteInMemory(t, Config{Limits: Limits{ReadTimeout: protocol.Duration(400 * time.Millisecond)}})
	s.do("POST /v1/ingest/s", "{}").is(200) // leaves a pooled timer running
	w := s.dial("POST /v1/ingest/s", "Content-Length: 100")
	w.send("{}")
	w.answer().fails(408, "slow_sender", "400ms")
	_, err := w.replies.ReadByte()
	require.ErrorIs(t, err, io.EOF)
	require.Len(t, s.engine.submitted, 1)
}

func TestPaceForgivesASenderThatKeepsUp(t *testing.T) {
	p := &pace{patience: time.Hour}
	p.start(&discard{})
	defer p.timer.Stop()
	for size := 0; size < 10*paceBytes; size += paceBytes / 2 {
		p.tick()
		p.advance(size, paceBytes/2)
	}
	require.False(t, p.stop())
	p.start(&discard{})
	for size := range paceTicks + 1 {
		p.advance(size, 1)
		p.tick()
	}
	require.True(t, p.stop(), "a trickle is not progress")
	p.start(&discard{})
	for range paceTicks*paceTotal + 1 {
		p.advance(0, paceBytes)
		p.tick()
	}
	require.True(t, p.stop(), "even progress has an end")
}

func TestTruncatedBodyWritesNothing(t *testing.T) {
	s := newSite(t, Config{})
	w := s.dial("POST /v1/ingest/s", "Content-Length: 100")
	w.send("{}\n{}\n")
	require.NoError(t, w.Conn.(*net.TCPConn).CloseWrite())
	w.answer().fails(400, "bad_body", "after 6 bytes")
	require.Empty(t, s.engine.submitted)
}

func TestHTTP2(t *testing.T) { synctest.Test(t, testHTTP2) }

func testHTTP2(t *testing.T) {
	s := siteInMemory(t, Config{Limits: Limits{ReadTimeout: protocol.Duration(400 * time.Millisecond)}})
	s.server.EnableHTTP2, s.url = true, "https://localhost"
	s.do("POST /v1/ingest/s", "1"+strings.Repeat(" ", 1<<20)).is(200)
	s.do("POST /v1/ingest/s?ack=all", strings.Repeat(" ", 1<<20)).fails(400, "bad_metadata", "ack")
	require.Equal(t, ": watching\n\n", s.do("GET /v1/watch", "").is(200).body)

	stalled, sender := io.Pipe()
	defer sender.Close()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/v1/ingest/s", stalled)
	require.NoError(t, err)
	response, err := s.server.Client().Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, []int{2, 408}, []int{response.ProtoMajor, response.StatusCode})
}

// Whatever is sent, the reply is JSON that blames the sender or takes the records.
func FuzzIngest(f *testing.F) {
	f.Add("envelope=data-event&key_path=id", "", `{"type":"skip"} [{"type":"delete","id":1}]`)
	f.Add("envelope=event&meta.a=b", "", `{"bulk":true,"data":[{"data":1}]}`)
	f.Add("idempotency_key=k", "gzip", gzipped("[1,2]"))
	f.Add("timeout=1s", "zstd", zstded("{} {"))
	f.Fuzz(func(t *testing.T, query, encoding, body string) {
		engine := &fakeEngine{budget: 1 << 30}
		door, err := New(Config{Engine: engine, Limits: Limits{MaxBody: 1 << 20}})
		require.NoError(t, err)
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/v1/ingest/s", strings.NewReader(body))
		r.URL.RawQuery = query
		r.Header.Set("Content-Encoding", encoding)
		w := httptest.NewRecorder()
		door.ServeHTTP(w, r)
		require.Contains(t, []int{200, 400, 413, 415}, w.Code)
		require.True(t, json.Valid(w.Body.Bytes()))
		require.Equal(t, w.Code == 200, len(engine.submitted) == 1)
		require.Zero(t, engine.bytes.Load())
	})
}

// A dialect that answers each line of an upload while the upload goes on.
func TestStreamedUploadSharesTheLimits(t *testing.T) {
	s := newSite(t, Config{Limits: Limits{MaxBody: 8}, Tokens: []Token{
		{Name: "web", Token: "w", Can: []Scope{CanIngest}, Streams: []string{"web.*"}},
	}})
	s.door.Router().POST("/lines", func(c *gin.Context) {
		caller, _ := s.door.Authorize(c, CanIngest, "")
		upload, _ := s.door.OpenBody(c, caller, time.Minute)
		defer upload.Close()
		for lines := bufio.NewScanner(upload); lines.Scan(); c.Writer.Flush() {
			body, refusal := s.door.ReadMessage(caller, strings.NewReader(lines.Text()))
			if refusal != nil {
				fmt.Fprintln(c.Writer, refusal.Status)
				continue
			}
			r := caller.NewRequest(lines.Text())
			r.Events, _ = body.Events(true)
			fmt.Fprintln(c.Writer, Status(s.door.Submit(c.Request.Context(), caller, body, r)))
			body.Release()
		}
	})
	w := s.dial("POST /lines?token=w", "Transfer-Encoding: chunked")
	w.send("6\r\nweb.a\n\r\n")
	response, err := http.ReadResponse(w.replies, nil)
	require.NoError(t, err)
	defer response.Body.Close()
	w.send("11\r\nother\nweb.longer\n\r\n0\r\n\r\n")
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, "200\n403\n413\n", string(text))
}
