package steps_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

// sessionsConfig takes a file's path and further options of the step.
const sessionsConfig = `
ingestors:
  - {name: all, format: json}
gateways:
  - name: clicks
    kind: file
    path: %q
    follow: false
    stream: visits
    steps:
      - sessionize: {key: data.member_id, time: data.ts, summary: sessions, %s}
`

// writeClicks writes a click for every 10 ms, each up to jitter milliseconds behind.
func writeClicks(t testing.TB, events, keys, jitter int) string {
	path := filepath.Join(t.TempDir(), "clicks.jsonl")
	file, err := os.Create(path)
	require.NoError(t, err)
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 2))
	for n := range events {
		fmt.Fprintf(w, `{"n":%d,"member_id":%d,"ts":%d,"url":"/products/%d"}`+"\n",
			n, random.IntN(keys), 1_700_000_000_000+10*n-random.IntN(jitter), random.IntN(1000))
	}
	require.NoError(t, w.Flush())
	require.NoError(t, file.Close())
	return path
}

// awaitGateway returns once the gateway has taken so many events, or finished.
func awaitGateway(t *testing.T, server *rig.Server, events int) {
	var statuses []protocol.GatewayStatus
	require.Eventually(t, func() bool {
		return json.Unmarshal([]byte(succeed(t, http.MethodGet, server.URL+"/v1/gateways", "")), &statuses) == nil &&
			(statuses[0].State == "finished" || statuses[0].Events >= int64(events))
	}, patience, time.Millisecond)
}

// stored returns a stream's values with their event IDs, in order.
func stored(t *testing.T, server *rig.Server, stream string) (records []string) {
	for line := range strings.Lines(succeed(t, http.MethodGet, server.URL+"/v1/streams/"+stream+"/records", "")) {
		var r struct{ Headers, Value json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		records = append(records, string(r.Headers)+string(r.Value))
	}
	return records
}

func TestKillsDoNotChangeTheSessions(t *testing.T) {
	const events, kills = 100_000, 8
	// The jitter is a little over the lateness, so some clicks are dead letters. The memory is far
	// too small for the sessions and the held clicks, so both are read back from the store.
	path := writeClicks(t, events, 3000, 10_300)
	config := fmt.Sprintf(sessionsConfig, path, "timeout: 30s, lateness: 10s, idle: 1h, memory: 256KiB")
	unbroken := rig.Serve(t, config)
	awaitGateway(t, unbroken, events+1)

	// The file grows by a share before each run, so that however late a kill is, more is to come.
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := os.Create(path)
	require.NoError(t, err)
	defer file.Close()
	killed, random := rig.NewServer(t, strings.Replace(config, "follow: false", "follow: ${FOLLOW}", 1)), rand.New(rand.NewPCG(3, 4))
	const share = events/(kills+1) + 1
	written := 0
	for lines := range slices.Chunk(slices.Collect(strings.Lines(string(text))), share) {
		_, err := file.WriteString(strings.Join(lines, ""))
		require.NoError(t, err)
		written += len(lines)
		killed.Env = []string{fmt.Sprint("FOLLOW=", written < events)}
		killed.Start()
		if written < events {
			awaitGateway(t, killed, written-share+1+random.IntN(share/2))
			killed.Kill()
		}
	}
	awaitGateway(t, killed, events+1)

	letters := func(s *rig.Server) int {
		return strings.Count(succeed(t, http.MethodGet, s.URL+"/v1/dead-letters?code=late_event", ""), "\n")
	}
	require.Positive(t, letters(unbroken))
	require.Equal(t, letters(unbroken), letters(killed))
	for _, stream := range []string{"visits", "sessions"} {
		want, got := stored(t, unbroken, stream), stored(t, killed, stream)
		require.Equal(t, len(want), len(got), stream)
		if stream == "visits" {
			require.Equal(t, events-letters(unbroken), len(got))
		}
		for i := range want {
			require.Equal(t, want[i], got[i], "%s, record %d", stream, i)
		}
	}
}
