package steps_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"headgate/protocol"
	"headgate/tests/rig"
)

func TestStepsInAServer(t *testing.T) {
	server := rig.Serve(t, "")
	register := func(t *testing.T, name, steps string) (int, string) {
		return rig.Call(t.Context(), http.MethodPut, server.URL+"/v1/ingestors/"+name,
			`{"match":{"stream":"`+name+`"},"format":"json","steps":[`+steps+`]}`)
	}
	declare := func(t *testing.T, name, steps string) {
		status, reply := register(t, name, steps)
		require.Equal(t, http.StatusCreated, status, reply)
	}

	t.Run("wrong steps are refused", func(t *testing.T) {
		for steps, want := range map[string]string{
			`{"filter":"data.n >"}`: "steps[0].filter",
			`{"render":{"path":"data.a","template":"{% include 'headgate.log' %}"}}`: "is not available",
			`{"sessionize":{"key":"data.k","time":"data.t","timeout":"1m"}}`:         "gateway",
		} {
			status, reply := register(t, "wrong", steps)
			require.Equal(t, 4, status/100, reply)
			require.Contains(t, reply, want)
		}
	})

	t.Run("a dry run shows the records", func(t *testing.T) {
		declare(t, "orders", `{"split":"data.items"},{"filter":"data.n > 0"},{"copy":{"from":"metadata.meta.region","to":"data.region"}}`)
		reply := succeed(t, http.MethodPost, server.URL+"/v1/validate/orders?meta.region=eu&preview=true", `{"items":[{"n":0},{"n":1.10}]}`)
		require.Contains(t, reply, `{"n":1.10,"region":"eu"}`)
		require.NotContains(t, reply, `{"n":0`)
	})

	t.Run("a clone goes to its stream", func(t *testing.T) {
		declare(t, "paid", `{"clone":"audit"}`)
		declare(t, "audit", `{"set":{"path":"data.ancestors","expr":"len(uuid_previous)"}}`)
		succeed(t, http.MethodPost, server.URL+"/v1/ingest/paid", `{"id":1}`)
		require.Contains(t, stored(t, server, "paid")[0], `{"id":1}`)
		require.Contains(t, stored(t, server, "audit")[0], `{"id":1,"ancestors":1}`)
	})

	t.Run("the ttl ends a loop", func(t *testing.T) {
		declare(t, "ping", `{"clone":"pong"}`)
		declare(t, "pong", `{"clone":"ping"}`)
		_, reply := rig.Call(t.Context(), http.MethodPost, server.URL+"/v1/ingest/ping?on_invalid=skip", `{"id":1}`)
		require.Contains(t, succeed(t, http.MethodGet, server.URL+"/v1/dead-letters", ""), protocol.CodeTTLExpired, reply)
	})

	t.Run("a loop that doubles is refused", func(t *testing.T) {
		declare(t, "twice", `{"clone":"again"},{"clone":"again"}`)
		declare(t, "again", `{"clone":"twice"},{"clone":"twice"}`)
		status, reply := rig.Call(t.Context(), http.MethodPost, server.URL+"/v1/ingest/twice?timeout=1m", `{"id":1}`)
		require.Equal(t, http.StatusUnprocessableEntity, status, "%.500s", reply)
	})

	t.Run("a dead letter is a dump that can be sent back", func(t *testing.T) {
		declare(t, "picky", `{"filter":"data.n > 0"}`)
		declare(t, "lenient", `{"tag":"again"}`)
		status, reply := rig.Call(t.Context(), http.MethodPost, server.URL+"/v1/ingest/picky?on_invalid=skip", `{"n":1}{"n":"one"}`)
		require.Equal(t, http.StatusMultiStatus, status, reply)
		letter := strings.TrimSpace(succeed(t, http.MethodGet, server.URL+"/v1/dead-letters?stream=picky", ""))
		events, _, err := protocol.Slurp([]byte(letter))
		require.NoError(t, err)
		require.Equal(t, "step_failed", events[0].Failures()[0].Code)

		succeed(t, http.MethodPost, server.URL+"/v1/ingest/lenient?envelope=event", `{"bulk":true,"uuid":null,"data":[`+letter+`]}`)
		record := stored(t, server, "lenient")[0]
		require.Contains(t, record, `{"n":"one"}`)
		require.Contains(t, record, events[0].ID.String())
	})
}
