package hydra

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
)

type socket struct {
	*websocket.Conn
	t   testing.TB
	ctx context.Context
}

func (s *server) dial(t testing.TB, query string) socket {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, s.URL()+"/ws-ingest"+query, nil) //nolint:bodyclose // the connection is the body
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return socket{conn, t, ctx}
}

func (s socket) expect(pattern string) {
	s.t.Helper()
	_, text, err := s.Read(s.ctx)
	require.NoError(s.t, err)
	requireLike(s.t, pattern, string(text))
}

func (s socket) say(text, pattern string) {
	s.t.Helper()
	require.NoError(s.t, s.Write(s.ctx, websocket.MessageText, []byte(text)))
	s.expect(pattern)
}

func notice(status int, message string) string {
	return fmt.Sprintf(`{"status":%d,"message":"%s"}`, status, message)
}

func withID(id any, report string) string { return strings.Replace(report, "…", fmt.Sprint(id), 1) }

func TestSocketCommands(t *testing.T) {
	s := serve(t, tokens+"limits: {max_body_bytes: 64KiB}")
	ws := s.dial(t, "?token=web")
	for _, x := range [][2]string{
		{ann, withID(0, nobody)},
		{"-c help", notice(200, "Set metadata: --set (name)=(value)")},
		{"-c SET", notice(200, "")},
		{"-c SET hydra-kafka-topic = orders", notice(200, "OK[HYDRA-KAFKA-TOPIC=orders]")},
		{`{"shop":"s","id":1}`, withID(0, kafka(403, "…may not use…"))},
		{"-c set Hydra-Kafka-Topic=people", notice(200, "OK[HYDRA-KAFKA-TOPIC=people]")},
		{"-c SET hydra-ack = replicated", notice(200, "OK[hydra-ack=replicated]")},
		{"-c SET hydra-ack = explicit", notice(400, "BAD REQUEST[hydra-ack=explicit] is not a valid ack strategy.")},
		{"-c SET", notice(200, "HYDRA-KAFKA-TOPIC -> people;hydra-ack -> Replicated")},
		{"-c WHAT", notice(400, "BAD_REQUEST:Not a valid message. Use 'HELP' for help.")},
		{"-c SET x = " + strings.Repeat("y", 9000), notice(400, "…max_meta_bytes)")},
		{ann, withID(0, ok)},
		{"-i 122 {\n  \"id\": 1,\n  \"name\": \"Ann\"\n}", withID(122, ok)},
		{"-i 7d44-b2 {}", withID("7d44-b2", kafka(400, "id: …"))},
		{"-i {}", notice(400, "-i takes an id…")},
		{"", withID(0, kafka(400, "…"))},
		{"-i big " + strings.Repeat(" ", 100<<10) + ann, withID("big", kafka(413, "…max_body_bytes…"))},
		{"-c SET hydra-record-key = a==", notice(200, "OK[HYDRA-RECORD-KEY=a==]")},
		{strings.Repeat(" ", 40<<10) + ann, withID(0, ok)},
		{"-c SET hydra-record-key =", notice(200, "OK[HYDRA-RECORD-KEY=]")},
	} {
		ws.say(x[0], x[1])
	}
	require.NoError(t, ws.Write(ws.ctx, websocket.MessageBinary, []byte(ann)))
	ws.expect(notice(400, "Binary messages are not supported."))
	ws.say(ann, withID(0, ok))
	require.Equal(t, []string{storedAnn, storedAnn, "a===" + storedAnn, storedAnn}, s.stored(t, "people"))
	require.Empty(t, s.stored(t, "orders"))

	closed := make(chan error)
	go func() {
		_, _, err := ws.Read(ws.ctx)
		closed <- err
	}()
	s.stop()
	require.Equal(t, websocket.StatusGoingAway, websocket.CloseStatus(<-closed))
}

func TestSocketKeepsOrderWithoutWaiting(t *testing.T) {
	s := serve(t, "")
	ws := s.dial(t, "")
	ws.say("-c SET hydra-kafka-topic=people", notice(200, "OK…"))
	var messages, replies, want []string
	key := ""
	for n := range 600 {
		switch {
		case n%150 == 0:
			key = fmt.Sprint("k", n)
			messages, replies = append(messages, "-c SET hydra-record-key="+key), append(replies, notice(200, "OK…"))
		case n%97 == 0:
			messages, replies = append(messages, fmt.Sprintf(`-i %d {"id":%d}`, n, n)), append(replies, withID(n, kafka(400, "name: …")))
		default:
			messages, replies = append(messages, fmt.Sprintf(`-i %d {"id":%d,"name":"a"}`, n, n)), append(replies, withID(n, ok))
			want = append(want, fmt.Sprintf(`%s={"id":%d,"name":"a","nick":null}`, key, n))
		}
	}
	go func() {
		for _, m := range messages {
			if ws.Write(ws.ctx, websocket.MessageText, []byte(m)) != nil {
				return // and the replies are missed
			}
		}
	}()
	for _, reply := range replies {
		ws.expect(reply)
	}
	require.Equal(t, want, s.stored(t, "people"))
}

func TestSocketSaysWhichRecordTheStoreRefused(t *testing.T) {
	s := serve(t, `
transports: {db: {kind: sql, url: "sqlite:rows.db"}}
ingestors: [{name: rows, match: {stream: people}, transport: db}]`)
	_, err := s.database(t).ExecContext(t.Context(), `CREATE TABLE people (id INTEGER CHECK (id % 5 > 0), name TEXT, nick TEXT)`)
	require.NoError(t, err)
	ws := s.dial(t, "")
	ws.say("-c SET hydra-kafka-topic=people", notice(200, "OK…"))
	for n := range 20 {
		require.NoError(t, ws.Write(ws.ctx, websocket.MessageText, fmt.Appendf(nil, `-i %d {"id":%d,"name":"a"}`, n, n)))
	}
	for n := range 20 {
		if n%5 == 0 {
			ws.expect(withID(n, report("rows", 503, "…CHECK…")))
		} else {
			ws.expect(withID(n, report("rows", 200, "OK")))
		}
	}
}

func TestSocketWritesOnlyWholeMessages(t *testing.T) {
	s := serve(t, "ingestors: [{name: logs, match: {stream: logs}}]")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(s.URL(), "http://"))
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET /ws-ingest HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	require.NoError(t, err)
	answers := bufio.NewReader(conn)
	response, err := http.ReadResponse(answers, nil)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusSwitchingProtocols, response.StatusCode)

	const whole, fragment = 0x81, 0x01
	frame := func(kind byte, text string) {
		_, err := conn.Write(append([]byte{kind, 0x80 | byte(len(text)), 0, 0, 0, 0}, text...)) // masked with zeros
		require.NoError(t, err)
	}
	frame(whole, "-c SET hydra-kafka-topic=logs")
	frame(whole, "-c SET hydra-record-format=string")
	frame(whole, "whole")
	frame(fragment, "half of a")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	_, _ = io.Copy(io.Discard, answers) // until the server is done with the connection
	require.Eventually(t, func() bool { return len(s.stored(t, "logs")) > 0 }, time.Minute, 10*time.Millisecond)
	require.Equal(t, []string{`"whole"`}, s.stored(t, "logs"))
}

func TestSocketTakesCommandsPastTheRate(t *testing.T) {
	s := serve(t, "tokens: [{name: slow, token: slow, can: [ingest], rate: 0.001, burst: 2}]")
	ws := s.dial(t, "?token=slow")
	ws.say("-c SET hydra-kafka-topic=people", notice(200, "OK…"))
	ws.say(ann, withID(0, ok))
	ws.say(ann, withID(0, kafka(429, "…requests a second")))
	ws.say("-c SET hydra-kafka-topic=orders", notice(200, "OK…"))
}
