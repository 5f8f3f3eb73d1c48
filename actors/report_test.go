package actors_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"headgate/actors"
	"headgate/protocol"
)

// skipping is a request with more invalid records than a report lists, and then the given ones.
func skipping(items ...string) *protocol.Request {
	r := orders(protocol.Replicated, append(slices.Repeat([]string{`{"id":1}`}, protocol.MaxProblems+1), items...)...)
	r.OnInvalid = protocol.Skip
	return r
}

func codes(report *protocol.Report) (all []string) {
	for _, p := range report.Errors {
		all = append(all, p.Code)
	}
	return all
}

func TestSkippedRecordsDoNotHideTheStoresRefusal(t *testing.T) {
	n := start(t, nil)
	n.main.change(func() { n.main.refuses = "b" })
	report := n.send(skipping("a", "b"), protocol.Partial)
	require.Len(t, report.Errors, protocol.MaxProblems)
	require.Contains(t, codes(report), protocol.CodeRefusedByStore)
	n.restart()
	require.Contains(t, codes(n.settled(report.ID)), protocol.CodeRefusedByStore)
}

func TestSkippedRecordsDoNotHideWhyNothingWasWritten(t *testing.T) {
	n := start(t, with(`{"name":"first"}`, `{"name":"second","schema":"missing-value"}`))
	report := n.send(skipping("a"), protocol.Ignored)
	require.Len(t, report.Errors, protocol.MaxProblems)
	require.Equal(t, protocol.CodeNoSchema, report.Errors[0].Code)
}

func TestARepeatDoesNotWaitForATap(t *testing.T) {
	n := start(t, with(`{"name":"audit","required":false,"transport":"other"}`))
	n.other.change(func() { n.other.down = errors.New("down") })
	n.send(keyed("k", 1, orders(protocol.Replicated, "a")), protocol.Produced)
	ctx, cancel := context.WithTimeout(t.Context(), patience/3)
	defer cancel()
	require.Equal(t, protocol.Produced, n.Submit(ctx, keyed("k", 1, orders(protocol.Replicated, "a"))).Outcome)
	require.NoError(t, ctx.Err())
}

func TestATapThatStartsAfterHalfTimeFailsNoRequest(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		n := start(t, func(c *actors.Config) {
			c.Kinds["ponders"] = func(protocol.Env, protocol.Options) (protocol.Ingestor, error) {
				return logic{join: func(*protocol.Metadata) bool { <-release; return true }}, nil
			}
			withLogic(logic{validate: func(context.Context, []protocol.Event) error { <-release; return nil }},
				`{"name":"first","kind":"ponders","required":false}`, `{"name":"second","kind":"go","required":false}`)(c)
		})
		r := orders(protocol.Replicated, "a")
		r.Timeout = 4 * time.Second
		n.send(r, protocol.Produced)
		require.Len(t, n.letters(protocol.DeadLetterFilter{Code: protocol.CodeTimeout}), 2)
	})
}

func TestOldBulkyRequestsAreAbridged(t *testing.T) {
	n := start(t, nil)
	problems := slices.Repeat([]protocol.Problem{{Code: "no", Message: strings.Repeat("x", 10<<10)}}, protocol.MaxProblems)
	var reports []*protocol.Report
	for range 40 {
		reports = append(reports, n.Refuse(&protocol.Metadata{Stream: "orders"}, problems...))
	}
	require.Equal(t, problems, reports[0].Errors, "a reply that was given does not change")
	oldest := n.settled(reports[0].ID)
	require.Equal(t, protocol.Refused, oldest.Outcome)
	require.Len(t, oldest.Errors, 2)
	require.Len(t, n.settled(reports[39].ID).Errors, protocol.MaxProblems)
}
