package gateways

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/history"
	"headgate/tests/rig"
)

const rowSchema = `{"type":"record","name":"Row","hydra.key":"k","fields":[{"name":"n","type":"long"},{"name":"k","type":"string"}]}`

// server is the binary, with the schema of rows for the streams "in" and "out".
type server struct {
	*rig.Server
	t       *testing.T
	history history.History
	random  *rand.Rand
}

func newServer(t *testing.T, config string, args ...any) *server {
	s := &server{t: t, random: rand.New(rand.NewPCG(1, 2))}
	s.Server = rig.NewServer(t, "schemas: {dir: ./schemas}\ndefaults: {timeout: 2m}\n"+fmt.Sprintf(config, args...))
	require.NoError(t, os.Mkdir(filepath.Join(s.Dir, "schemas"), 0o700))
	s.append("schemas/in.avsc", rowSchema)
	s.append("schemas/out.avsc", rowSchema)
	return s
}

func (s *server) append(name string, lines ...string) {
	file, err := os.OpenFile(filepath.Join(s.Dir, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(s.t, err)
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	require.NoError(s.t, err)
	require.NoError(s.t, file.Close())
}

// feed makes n rows, and notes them as acked once put has returned.
func (s *server) feed(n int, put func(keys, rows []string)) {
	keys, rows := make([]string, n), make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("k", s.random.IntN(20))
	}
	batch := s.history.Send(keys...)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"n":%d,"k":%q}`, batch.ID(i), keys[i])
	}
	put(keys, rows)
	batch.Ack()
}

func (s *server) call(method, path, body string) []byte {
	status, reply := rig.Call(s.t.Context(), method, s.URL+path, body)
	require.Equal(s.t, 2, status/100, "%s %s: %s", method, path, reply)
	return []byte(reply)
}

// await waits until the first gateway's status is as done wants.
func (s *server) await(done func(protocol.GatewayStatus) bool) protocol.GatewayStatus {
	var statuses []protocol.GatewayStatus
	require.NoError(s.t, s.Await(s.t.Context(), func() error {
		statuses = nil
		require.NoError(s.t, json.Unmarshal(s.call("GET", "/v1/gateways", ""), &statuses))
		if !done(statuses[0]) {
			return fmt.Errorf("the gateway is at %+v", statuses[0])
		}
		return nil
	}))
	return statuses[0]
}

func state(name string) func(protocol.GatewayStatus) bool {
	return func(g protocol.GatewayStatus) bool { return g.State == name }
}

type record struct {
	Key   *string
	Value json.RawMessage
}

// records reads a stream, once it can: a broker that is slow to answer counts as down.
func (s *server) records(stream string) (records []record) {
	var status int
	var reply string
	require.NoError(s.t, s.Await(s.t.Context(), func() error {
		status, reply = rig.Call(s.t.Context(), "GET", s.URL+"/v1/streams/"+stream+"/records", "")
		if status == http.StatusServiceUnavailable {
			return errors.New(reply)
		}
		return nil
	}))
	require.Equal(s.t, http.StatusOK, status, reply)
	for line := range strings.Lines(reply) {
		var r record
		require.NoError(s.t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

// verify waits until every row is in the stream "out", and holds the gateway to its promise.
func (s *server) verify(promise history.Promise) {
	want := int64(s.history.Counts().Acked)
	s.await(func(g protocol.GatewayStatus) bool { return g.Events >= want })
	var held []history.ID
	require.NoError(s.t, s.Await(s.t.Context(), func() error {
		var destinations []protocol.DestinationStatus
		require.NoError(s.t, json.Unmarshal(s.call("GET", "/v1/transports", ""), &destinations))
		for _, d := range destinations {
			if d.Backlog > 0 {
				return fmt.Errorf("a destination is at %+v", d)
			}
		}
		held = nil
		distinct := map[history.ID]bool{}
		for _, r := range s.records("out") {
			var row struct{ N history.ID }
			require.NoError(s.t, json.Unmarshal(r.Value, &row))
			held, distinct[row.N] = append(held, row.N), true
		}
		if int64(len(distinct)) < want {
			return s.history.Check(held, promise)
		}
		return nil
	}))
	require.NoError(s.t, s.history.Check(held, promise))
}

// untilFinished runs `serve --until-finished`, and returns its exit status.
func (s *server) untilFinished() int {
	args := append([]string{"serve", "--until-finished", "--listen", s.Addr, "--data-dir", s.DataDir}, s.Args...)
	return rig.Start(s.t, exec.CommandContext(s.t.Context(), rig.Binary(s.t), args...)).Wait().ExitCode()
}
