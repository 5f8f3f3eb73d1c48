package restproxy

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

// chunked hides a body's length.
func chunked(body io.Reader) io.Reader { return struct{ io.Reader }{body} }

func jsonRecord(data any) string { return fmt.Sprintf(`{"value":{"type":"JSON","data":%v}}`, data) }

// upload is a streamed call whose reports are read while it goes on.
type upload struct {
	*io.PipeWriter

	t       *testing.T
	reports *bufio.Reader
}

// begin sends the first text, and waits for the reply's headers.
func (s *server) begin(t *testing.T, client *http.Client, topic, first string) *upload {
	body, writer := io.Pipe()
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+records(topic), io.MultiReader(strings.NewReader(first), body))
	require.NoError(t, err)
	response, err := client.Do(r)
	require.NoError(t, err)
	t.Cleanup(func() {
		writer.Close()
		response.Body.Close()
		client.CloseIdleConnections()
	})
	require.Equal(t, http.StatusOK, response.StatusCode)
	return &upload{writer, t, bufio.NewReader(response.Body)}
}

func (u *upload) send(text string) {
	_, err := io.WriteString(u, text)
	require.NoError(u.t, err)
}

func (u *upload) expect(pattern string) {
	u.t.Helper()
	line, err := u.reports.ReadString('\n')
	require.NoError(u.t, err)
	requireLike(u.t, reports(pattern), line)
}

func (u *upload) expectEnd() {
	u.t.Helper()
	rest, err := io.ReadAll(u.reports)
	require.NoError(u.t, err)
	require.Empty(u.t, string(rest))
}

func TestReportsFlowDuringTheUpload(t *testing.T) {
	s := serve(t, "")
	h2 := &http.Transport{Protocols: new(http.Protocols)}
	h2.Protocols.SetUnencryptedHTTP2(true)
	for topic, client := range map[string]*http.Client{"http1": http.DefaultClient, "http2": {Transport: h2}} {
		t.Run(topic, func(t *testing.T) {
			second := jsonRecord(`"}\"{"`)
			u := s.begin(t, client, topic, jsonRecord(1)+"\n"+second[:34])
			u.expect(written(0, ",…"))
			u.send(second[34:] + `{"bad":1}`)
			u.expect(written(1, ",…"))
			u.expect(failed(400, "unknown field"))
			u.send(jsonRecord(3) + "\r\n")
			u.expect(written(2, ",…"))
			require.NoError(t, u.Close())
			u.expectEnd()
			require.Equal(t, []string{"-=1", show(nil, []byte(`"}\"{"`)), "-=3"}, s.stored(t, topic))
		})
	}
}

func TestALongStreamKeepsOrderAndSharesRequests(t *testing.T) {
	const count = 5000
	s := serve(t, "limits: {max_body_bytes: 64KiB, max_records: 1000}")
	var body strings.Builder
	var want []string
	for i := range count {
		if i%7 == 3 {
			body.WriteString(jsonRecord("oops"))
		} else {
			body.WriteString(jsonRecord(i))
			want = append(want, fmt.Sprint("-=", i))
		}
	}
	status, _, reply := s.do(t, http.MethodPost, records("long"), "", "", strings.NewReader(body.String()))
	require.Equal(t, http.StatusOK, status)
	lines, offset := strings.Split(strings.TrimSuffix(reply, "\r\n"), "\r\n"), 0
	require.Len(t, lines, count)
	for i, line := range lines {
		if i%7 == 3 {
			require.Contains(t, line, `"error_code":400`)
		} else {
			require.Contains(t, line, fmt.Sprintf(`"offset":%d,`, offset))
			offset++
		}
	}
	require.Equal(t, want, s.stored(t, "long"))
	require.Less(t, strings.Count(s.operate(t, http.MethodGet, "/v1/requests?outcome=produced&limit=1000", ""), `"ack"`), count/20)
}

func TestStreamsOfEveryShape(t *testing.T) {
	s := serve(t, "limits: {max_body_bytes: 1MiB}")
	ok := func(offset int) string { return written(offset, ",…") }
	large := func(size int) string { return jsonRecord(`"` + strings.Repeat(`a\"`, size/3) + `"`) }
	for i, x := range []struct {
		name, body string
		status     int
		reply      string
		wrote      int
	}{
		{"a byte-order mark", "\ufeff" + jsonRecord(1), 200, reports(ok(0)), 1},
		{"values that are no records", jsonRecord(1) + ` 12 "a}" [{}] true` + jsonRecord(2), 200,
			reports(ok(0), failed(400, "object"), failed(400, "object"), failed(400, "object"), failed(400, "object"), ok(1)), 2},
		{"commas", jsonRecord(1) + "," + jsonRecord(2), 200, reports(ok(0), failed(400, "invalid JSON")), 1},
		{"a run of garbage", "1,2,3,4,5,6,7,8", 200, reports(failed(400, "object"), failed(400, "invalid JSON")), 0},
		{"cut short", jsonRecord(1) + `{"value":{`, 200, reports(ok(0), failed(400, "the text ends inside")), 1},
		{"broken at once", `}`, 400, failed(400, "invalid JSON"), 0},
		{"empty", " \n", 422, failed(42206, "empty"), 0},
		{"large records", large(900<<10) + large(900<<10) + jsonRecord(1), 200, reports(ok(0), ok(1), ok(2)), 3},
		{"too large", jsonRecord(1) + large(2<<20) + jsonRecord(2), 200, reports(ok(0), failed(413, "max_body_bytes")), 1},
	} {
		deliveries := map[string]io.Reader{"whole": chunked(strings.NewReader(x.body))}
		if len(x.body) < 1<<10 {
			deliveries["bytewise"] = iotest.OneByteReader(strings.NewReader(x.body))
		}
		for how, body := range deliveries {
			t.Run(x.name+" "+how, func(t *testing.T) {
				topic := fmt.Sprint(how, i)
				status, _, reply := s.do(t, http.MethodPost, records(topic), "", "", body)
				requireLike(t, x.reply, reply)
				require.Equal(t, x.status, status)
				require.Len(t, s.stored(t, topic), x.wrote)
			})
		}
	}

	t.Run("gzip", func(t *testing.T) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprint(w, jsonRecord(1), jsonRecord(2))
		require.NoError(t, w.Close())
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+records("packed"), chunked(&packed))
		require.NoError(t, err)
		r.Header.Set("Content-Encoding", "gzip")
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		requireLike(t, reports(ok(0), ok(1)), string(reply))
	})
}

func TestAStalledRecordEndsItsStream(t *testing.T) {
	s := serve(t, "limits: {read_timeout: 500ms}")
	s.await(t, http.StatusOK, http.MethodGet, "/healthz") // only a new connection is timed before its first byte
	u := s.begin(t, http.DefaultClient, "slow", jsonRecord(1)+`{"value":`)
	u.expect(written(0, ",…"))
	u.expect(failed(400, "too slowly"))
	require.NoError(t, u.Close())
	u.expectEnd()
}

func TestAStoppingServerEndsItsStreams(t *testing.T) {
	s := serve(t, "")
	u := s.begin(t, http.DefaultClient, "open", jsonRecord(1))
	u.expect(written(0, ",…"))
	s.stop()
	u.expect(failed(50003, "stopping"))
	require.NoError(t, u.Close())
	u.expectEnd()
}

func TestAStreamWaitsForItsTokensRate(t *testing.T) {
	const token = "hasty-0123456789ab"
	s := serve(t, "tokens: [{name: hasty, token: "+token+", can: [ingest], rate: 10, burst: 1}]")
	_, _, reply := s.do(t, http.MethodPost, records("paced"), "", token, chunked(strings.NewReader(jsonRecord(1))))
	requireLike(t, reports(written(0, ",…")), reply)
}
