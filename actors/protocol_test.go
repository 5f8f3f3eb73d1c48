package actors_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"headgate/actors"
	"headgate/protocol"
)

var everyLetter protocol.DeadLetterFilter

func TestTimelineFollowsEachAckToItsOffset(t *testing.T) {
	n := start(t, with(`{"name":"clicks","match":{"stream":"clicks"}}`))
	before := []string{"Publish ", "Join default", "Ignore clicks", "Validate default", "ValidRequest default", "Ingest default"}
	for offset, c := range []struct {
		ack   protocol.Ack
		first protocol.Outcome
		after []string
	}{
		{protocol.Replicated, protocol.Produced, []string{"RecordProduced default"}},
		{protocol.Persisted, protocol.Produced, []string{"RecordAccepted default", "RecordProduced default"}},
		{protocol.NoAck, protocol.Accepted, []string{"RecordAccepted default", "RecordProduced default"}},
	} {
		report := n.settled(n.send(orders(c.ack, "a"), c.first).ID)
		require.Equal(t, append(before, c.after...), timeline(report))
		require.Equal(t, protocol.Produced, report.Outcome)
		require.Equal(t, protocol.Delivered, report.Ingestors[0].Delivery)
		require.Equal(t, []protocol.Range{{First: int64(offset), Count: 1}}, report.Ingestors[0].Offsets)
	}
}

func TestNothingIsWrittenUnlessEveryRequiredIngestorAgrees(t *testing.T) {
	n := start(t, with(`{"name":"loose","format":"json"}`, `{"name":"strict","transport":"other"}`))
	report := n.send(orders(protocol.Persisted, "a", `{"id":"b","total":"free"}`), protocol.Invalid)
	require.Len(t, report.Errors, 1)
	require.Equal(t, protocol.Problem{Record: new(1), Ingestor: "strict", Path: "total", Code: "wrong_type", Message: report.Errors[0].Message}, report.Errors[0])

	n.send(orders(protocol.Replicated, "c"), protocol.Produced)
	require.Equal(t, []string{"c"}, n.main.keys("orders"))
	require.Equal(t, []string{"c"}, n.other.keys("orders"))
	require.Empty(t, n.letters(everyLetter))
}

func TestRequestsThatNobodyTakesAreIgnored(t *testing.T) {
	r := orders(protocol.Replicated, "a")
	r.Stream = "odrers"
	require.Equal(t, protocol.CodeNoSchema, start(t, nil).send(r, protocol.Ignored).Errors[0].Code)

	n := start(t, func(c *actors.Config) { c.Default = false; with(`{"name":"tap","required":false}`)(c) })
	require.Equal(t, protocol.CodeNoIngestor, n.send(orders(protocol.Replicated, "a"), protocol.Ignored).Errors[0].Code)
}

func TestNamingAnIngestorIsNoWayRoundTheOthers(t *testing.T) {
	n := start(t, with(`{"name":"checked","match":{"stream":"orders"}}`, `{"name":"tap","required":false,"transport":"other"}`))
	for _, name := range []string{"default", "tap", "absent"} {
		r := orders(protocol.Replicated, "a")
		r.Ingestor = name
		n.send(r, protocol.Ignored)
	}
}

func TestAnIngestorsKeyAndSchemaAreNotTheSenders(t *testing.T) {
	n := start(t, with(`{"name":"own","key":"id","schema":"orders-value"}`))
	n.addSchema("anything", `"string"`)
	r := orders(protocol.Replicated, "a")
	r.Key, r.KeyPaths, r.Schema = []byte("mine"), nil, "anything-value"
	require.Equal(t, "orders-value", n.send(r, protocol.Produced).Ingestors[0].Schemas[0].Subject)
	require.Equal(t, []string{"a"}, n.main.keys("orders"))
}

func TestAStreamWithASchemaTakesNoUncheckedValues(t *testing.T) {
	r := orders(protocol.Replicated, `{"id":"a","any":1}`)
	r.Format = new(protocol.JSON)
	require.Equal(t, "unchecked_format", start(t, nil).send(r, protocol.Invalid).Errors[0].Code)
	start(t, with(`{"name":"open","allow_unchecked":true}`)).send(r, protocol.Produced)
}

func TestOnlyKnownStreamsMayCreateADestination(t *testing.T) {
	n := start(t, with(`{"name":"exact","match":{"stream":"logs"},"format":"json"}`, `{"name":"any","match":{"stream":"web.*"},"format":"json"}`))
	for stream, want := range map[string]bool{"orders": true, "logs": true, "web.tpyo": false, "borrowed": false} {
		r := orders(protocol.Replicated, "a")
		if r.Stream = stream; stream == "borrowed" {
			r.Schema = "orders-value"
		}
		n.send(r, protocol.Produced)
		require.Equal(t, want, n.main.held(stream)[0].Create, stream)
	}
}

func TestAPanicFailsOneRequest(t *testing.T) {
	n := start(t, withLogic(logic{
		join: func(m *protocol.Metadata) bool { return m.Meta == nil || m.Meta[1].Name != "" },
		validate: func(_ context.Context, events []protocol.Event) error {
			if len(events) > 1 {
				panic("two")
			}
			return nil
		},
	}, `{"name":"shaky","kind":"go"}`))
	for range 20 {
		inJoin := orders(protocol.Replicated, "lost")
		inJoin.Meta = []protocol.Header{{Name: "x"}}
		for _, r := range []*protocol.Request{inJoin, orders(protocol.Replicated, "lost", "too")} {
			require.Equal(t, protocol.CodeInternal, n.send(r, protocol.NotProduced).Errors[0].Code)
		}
		n.send(orders(protocol.Replicated, "kept"), protocol.Produced)
	}
	require.Len(t, n.main.keys("orders"), 20)
	require.NotContains(t, n.main.keys("orders"), "lost")
	require.EqualValues(t, 40, n.Panics())
}

func TestASlowIngestorDelaysOnlyWhatItJoins(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	n := start(t, withLogic(logic{validate: func(context.Context, []protocol.Event) error {
		close(entered)
		<-release
		return nil
	}}, `{"name":"slow","kind":"go","match":{"meta":{"Route":"slow"}}}`))
	slow := orders(protocol.Replicated, "late")
	slow.Meta = []protocol.Header{{Name: "route", Value: "slow"}}
	ctx, giveUp := context.WithCancel(t.Context())
	reports := make(chan *protocol.Report)
	go func() { reports <- n.Submit(ctx, slow) }()
	<-entered
	for range 4 {
		n.send(orders(protocol.Replicated, "quick"), protocol.Produced)
	}
	giveUp()
	report := <-reports
	require.Equal(t, protocol.NotProduced, report.Outcome)
	require.Contains(t, report.Errors[0].Message, "the ingestor slow")
	require.True(t, slow.Retained)
	close(release)
	n.restart()
	require.NoError(t, n.Flush(t.Context()))
	require.NotContains(t, n.main.keys("orders"), "late")
}

func TestATapFailsNoRequest(t *testing.T) {
	var release chan struct{}
	for name, c := range map[string]struct {
		logic
		code string
	}{
		"error":  {logic{validate: func(context.Context, []protocol.Event) error { return errors.New("down") }}, protocol.CodeUnavailable},
		"panic":  {logic{validate: func(context.Context, []protocol.Event) error { panic("oops") }}, protocol.CodeInternal},
		"hang":   {logic{validate: func(context.Context, []protocol.Event) error { <-release; return nil }}, protocol.CodeTimeout},
		"ponder": {logic{join: func(*protocol.Metadata) bool { <-release; return true }}, protocol.CodeTimeout},
		"invalid": {logic{validate: func(_ context.Context, events []protocol.Event) error {
			events[0].Fail("audit", protocol.Problem{Code: "odd"})
			return nil
		}}, "odd"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				release = make(chan struct{})
				defer close(release)
				n := start(t, withLogic(c.logic, `{"name":"audit","kind":"go","required":false,"transport":"other"}`))
				r := orders(protocol.Replicated, "a")
				r.Timeout = 2 * time.Second
				report := n.send(r, protocol.Produced)
				require.Empty(t, report.Errors)
				require.Equal(t, []string{"a"}, n.main.keys("orders"))
				require.Len(t, n.letters(protocol.DeadLetterFilter{Ingestor: "audit", Code: c.code}), 1)
			})
		})
	}
}

func TestATapThatIsDownIsJournaled(t *testing.T) {
	n := start(t, with(`{"name":"audit","required":false,"transport":"other"}`))
	n.other.change(func() { n.other.down = errors.New("down") })
	report := n.send(orders(protocol.Replicated, "a"), protocol.Produced)
	require.True(t, report.Pending())
	n.other.change(func() { n.other.down = nil })
	n.settled(report.ID)
	require.Equal(t, []string{"a"}, n.other.keys("orders"))
}

func TestAdmissionIsBounded(t *testing.T) {
	n := start(t, nil)
	require.NoError(t, n.Admit(1, 60))
	require.ErrorContains(t, n.Admit(1, 60), "admission.max_bytes")
	require.NoError(t, n.Admit(1, 40))
	require.ErrorContains(t, n.Admit(1, 0), "admission.max_requests")
	n.Release(2, 100)
	require.NoError(t, n.Admit(2, 100))
}

func TestReplacingIngestorsUnderLoadLosesNothing(t *testing.T) {
	var many []string // enough for requests to be published together
	for i := range 20 {
		many = append(many, fmt.Sprintf(`{"name":"idle-%d","match":{"stream":"s%d"}}`, i, i))
	}
	n := start(t, with(many...))
	const senders, each = 8, 100
	var load sync.WaitGroup
	for s := range senders {
		load.Go(func() {
			for i := range each {
				report := n.Submit(t.Context(), orders(protocol.Ack(i%3), fmt.Sprint(s, "-", i)))
				assert.Empty(t, report.Errors)
			}
		})
	}
	for i := range 30 {
		_, _, err := n.PutIngestor(t.Context(), spec(`{"name":"moving","transport":"`+[]string{"main", "other"}[i%2]+`"}`))
		require.NoError(t, err)
		if i%3 == 0 {
			require.NoError(t, n.DeleteIngestor(t.Context(), "moving"))
		}
	}
	load.Wait()
	require.NoError(t, n.Flush(t.Context()))
	all, distinct := append(n.main.keys("orders"), n.other.keys("orders")...), map[string]bool{}
	for _, key := range all {
		distinct[key] = true
	}
	require.Len(t, all, senders*each)
	require.Len(t, distinct, senders*each)
}

func TestARegisteredIngestorTakesOverAndSurvivesARestart(t *testing.T) {
	n := start(t, with(`{"name":"fixed","match":{"stream":"none"}}`))
	created, takenOver, err := n.PutIngestor(t.Context(), spec(`{"name":"eu","match":{"stream":"ord*"},"transport":"other"}`))
	require.NoError(t, err)
	require.True(t, created)
	require.Equal(t, []string{"orders"}, takenOver)
	for _, refused := range []string{`{"name":"fixed"}`, `{"name":"default"}`, `{"name":"x","transport":"absent"}`, `{"name":"x","kind":"absent"}`} {
		_, _, err = n.PutIngestor(t.Context(), spec(refused))
		require.Error(t, err, refused)
	}
	n.restart()
	n.send(orders(protocol.Replicated, "a"), protocol.Produced)
	require.Equal(t, []string{"a"}, n.other.keys("orders"))

	// Without its transport it fails its requests, and does not let them go to the default one.
	n.adjust = func(c *actors.Config) { delete(c.Transports, "other") }
	n.restart()
	require.Contains(t, n.send(orders(protocol.Replicated, "b"), protocol.NotProduced).Errors[0].Message, `"other"`)
	require.Empty(t, n.main.keys("orders"))
}

func TestClonesGoThroughTheProtocolInTheSameCommit(t *testing.T) {
	n := start(t, with(`{"name":"fork","match":{"stream":"orders"},"steps":[{"filter":"data.id != 'dull'"},{"clone":{"stream":"copies"}}]}`))
	require.Contains(t, n.send(orders(protocol.Replicated, "a"), protocol.Ignored).Errors[0].Message, "copies")
	n.addSchema("copies", orderSchema)
	report := n.send(orders(protocol.Replicated, "b", "dull"), protocol.Produced)
	require.Equal(t, 1, report.Filtered)
	require.Equal(t, []string{"b"}, n.main.keys("orders"))
	require.Len(t, n.main.held("copies"), 1)
}

func TestALoopOfClonesEndsInADeadLetter(t *testing.T) {
	n := start(t, with(
		`{"name":"there","match":{"stream":"orders"},"steps":[{"clone":{"stream":"back"}}]}`,
		`{"name":"back","match":{"stream":"back"},"format":"json","steps":[{"clone":{"stream":"orders"}}]}`))
	n.settled(n.send(orders(protocol.Replicated, "a"), protocol.Produced).ID)
	require.Len(t, n.letters(protocol.DeadLetterFilter{Code: protocol.CodeTTLExpired}), 1)
}

func TestADryRunShowsRecordsAndWritesNothing(t *testing.T) {
	n := start(t, with(`{"name":"priced","steps":[{"set":{"path":"data.total","value":5}}]}`))
	r := orders(protocol.Persisted, "a")
	r.DryRun, r.Preview = true, true
	report := n.send(r, protocol.Valid)
	require.JSONEq(t, `{"id":"a","total":5}`, string(report.Preview[0].Value))
	require.NoError(t, n.Flush(t.Context()))
	require.Empty(t, n.main.keys("orders"))
}
