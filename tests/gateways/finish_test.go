package gateways

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
)

const fromFile = `
gateways:
  - {name: g, kind: file, path: %s, stream: out}`

func TestUntilFinishedSaysWhetherThereWereDeadLetters(t *testing.T) {
	s := newServer(t, fromFile, "in.jsonl")
	s.append("in.jsonl", `{"n":0,"k":"a"}`)
	require.Equal(t, 0, s.untilFinished())

	s.append("in.jsonl", `{"n":`, ``, `{"n":"one","k":"a"}`, `{"n":1,"k":"a"}`)
	require.Equal(t, 1, s.untilFinished())

	s.append("in.jsonl", `{"n":2,"k":"a"}`)
	require.Equal(t, 0, s.untilFinished(), "an earlier finish has answered for its dead letters")

	s.Start()
	status := s.await(state("finished"))
	require.Equal(t, "6", status.Version)
	require.EqualValues(t, 2, status.DeadLetters)
	require.Len(t, s.records("out"), 3)
	var lines []string
	for dump := range strings.Lines(string(s.call("GET", "/v1/dead-letters", ""))) {
		events, _, err := protocol.Slurp([]byte(dump))
		require.NoError(t, err)
		lines = append(lines, events[0].Version)
	}
	require.ElementsMatch(t, []string{"2", "4"}, lines)
}

func TestAGatewayWaitsForItsSchemaAndItsOperator(t *testing.T) {
	s := newServer(t, `
gateways:
  - {name: g, kind: file, path: in.jsonl, follow: true, poll: 2ms, stream: late}`)
	s.append("in.jsonl", `{"n":0,"k":"a"}`)
	s.Start()
	require.Contains(t, s.await(state("paused")).LastError, "late-value")

	s.call("POST", "/v1/gateways/g/pause", "")
	s.call("POST", "/registry/subjects/late-value/versions", fmt.Sprintf(`{"schema":%q}`, rowSchema))
	require.Zero(t, s.await(state("paused")).Events)
	s.call("POST", "/v1/gateways/g/resume", "")
	status := s.await(func(g protocol.GatewayStatus) bool { return g.State == "running" && g.Version == "1" })
	require.Zero(t, status.DeadLetters)
}

func TestDataEventsSetAndDeleteKeys(t *testing.T) {
	s := newServer(t, `
ingestors:
  - {name: plain, match: {stream: docs}, format: json}
gateways:
  - {name: g, kind: file, path: in.jsonl, envelope: data-event, stream: docs}`)
	s.append("in.jsonl", `{"type":"add","data":{"id":1}}`, `{"id":2}`, `{"type":"skip"}`, `{"type":"delete","id":1}`, `{"type":"merge","id":1}`)
	s.Start()
	require.EqualValues(t, 1, s.await(state("finished")).DeadLetters)
	var got []string
	for _, r := range s.records("docs") {
		got = append(got, *r.Key+"="+string(r.Value))
	}
	require.Equal(t, []string{`1={"id":1}`, `2={"id":2}`, `1=null`}, got)
}

func TestSessionsSurviveKillsAndEndWithTheFile(t *testing.T) {
	const config = `
ingestors:
  - {name: plain, match: {stream: "visits*"}, format: json}
gateways:
  - name: g
    kind: file
    path: in.jsonl
    poll: 2ms
    follow: ${FOLLOW}
    stream: visits
    steps:
      - sessionize: {key: data.k, time: data.ts, timeout: 30m, into: data.session}`
	s := newServer(t, config)
	s.Env = []string{"FOLLOW=true"}
	// Each user has one visit for every third minute, and a gap of an hour after every tenth.
	const users, visits = 5, 30
	for visit := range visits {
		for user := range users {
			s.append("in.jsonl", fmt.Sprintf(`{"k":"u%d","ts":%d}`, user, 1700000000000+(visit*3+visit/10*60)*60000))
		}
		if visit%7 == 3 {
			s.Start()
			s.await(func(g protocol.GatewayStatus) bool { return g.Events == int64(visit+1)*users })
			s.Kill()
		}
	}
	s.Env = []string{"FOLLOW=false"}
	s.Start()
	s.await(state("finished"))
	sizes := map[string]int{}
	for _, r := range s.records("visits") {
		var visit struct{ Session string }
		require.NoError(t, json.Unmarshal(r.Value, &visit))
		sizes[visit.Session]++
	}
	require.Len(t, sizes, users*3)
	for _, size := range sizes {
		require.Equal(t, 10, size)
	}
}

func TestATableIsTypedByItsSchema(t *testing.T) {
	s := newServer(t, fromFile, "in.csv")
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "in.csv"), []byte("\ufeffk;n\r\n007;7\r\n"), 0o600))
	s.Start()
	s.await(state("finished"))
	require.JSONEq(t, `{"n":7,"k":"007"}`, string(s.records("out")[0].Value))
}

func TestARowRefusedBeforeAKillStillFailsTheFinish(t *testing.T) {
	t.Setenv("FOLLOW", "true")
	s := newServer(t, `
transports: {db: {kind: sql, url: "sqlite:out.db"}}
ingestors:
  - {name: rows, transport: db, format: json}
gateways:
  - name: g
    kind: file
    path: in.jsonl
    stream: rows
    follow: ${FOLLOW}`)
	s.append("in.jsonl", `{"n":0}`, `{"n":0.12345678901234567890123}`) // SQLite would round it
	s.Start()
	require.NoError(t, s.Await(t.Context(), func() error {
		if len(s.call("GET", "/v1/dead-letters", "")) == 0 {
			return errors.New("there is no dead letter")
		}
		return nil
	}))
	s.Kill()

	t.Setenv("FOLLOW", "false")
	require.Equal(t, 1, s.untilFinished())
	require.Equal(t, 0, s.untilFinished())
}
