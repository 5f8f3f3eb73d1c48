package api

import (
	"cmp"
	"context"
	"math"
	"time"

	"headgate/protocol"
)

// deadLetterFilter reads the filters, and reports whether they say which dead letters are meant.
func deadLetterFilter(c *call) (filter protocol.DeadLetterFilter, definite bool) {
	filter = protocol.DeadLetterFilter{Stream: c.text("stream"), Code: c.text("code"), Ingestor: c.text("ingestor")}
	c.parse("id", "a request's or an event's id", func(s string) bool {
		return filter.ID.UnmarshalText([]byte(s)) == nil && !filter.ID.IsZero()
	})
	c.parse("since", "a time such as 2026-01-31T08:00:00Z, or an age such as 2h", func(s string) bool {
		if age, err := time.ParseDuration(s); err == nil {
			filter.Since = time.Now().Add(-age)
			return age >= 0
		}
		return filter.Since.UnmarshalText([]byte(s)) == nil
	})
	if !c.caller.SeesAll() {
		filter.Allow = c.caller.Sees
	}
	return filter, c.flag("all") || cmp.Or(filter.Stream, filter.Code, filter.Ingestor) != "" || !filter.ID.IsZero() || !filter.Since.IsZero()
}

func (d *Door) listDeadLetters(c *call) error {
	filter, _ := deadLetterFilter(c)
	left, all := c.number("limit", math.MaxInt64), c.spansNodes()
	if err := c.check(CanRead, filter.Stream); err != nil {
		return err
	}
	return d.serveFeed(c.gin, ndjsonType, func(ctx context.Context, f *feed) error {
		here := func(visit func([]byte) error) error { return d.engine.DeadLetters(filter, visit) }
		visit := func(dump []byte) error {
			if left--; left < 0 {
				return errEnough
			}
			f.pending = append(append(f.pending, dump...), '\n')
			return cmp.Or(ctx.Err(), f.spill())
		}
		if all {
			return mergeLetters(ctx, c, here, visit)
		}
		return here(visit)
	})
}

func (d *Door) replayDeadLetters(c *call) error {
	return changeDeadLetters(c, func(filter protocol.DeadLetterFilter, dryRun bool) (protocol.DeadLetterResult, error) {
		return d.engine.ReplayDeadLetters(c.gin.Request.Context(), filter, dryRun)
	})
}

func (d *Door) dropDeadLetters(c *call) error { return changeDeadLetters(c, d.engine.DropDeadLetters) }

func changeDeadLetters(c *call, change func(protocol.DeadLetterFilter, bool) (protocol.DeadLetterResult, error)) error {
	filter, definite := deadLetterFilter(c)
	dryRun, all := c.flag("dry_run"), c.spansNodes()
	if !c.caller.Can(CanAdmin) || filter.Stream != "" { // otherwise filter.Allow keeps it in bounds
		if refusal := c.caller.May(CanAdmin, filter.Stream); refusal != nil {
			return refusal
		}
	}
	if err := c.checkParameters(); err != nil {
		return err
	}
	if !definite && !dryRun {
		return refuse(codeBadParameter, "say which dead letters: filter by stream, id, code, ingestor or since, or add all=true")
	}
	result, err := change(filter, dryRun)
	if err != nil {
		return err
	}
	if all {
		answers := askPeersUntil[protocol.DeadLetterResult](c.gin.Request.Context(), c)
		for _, answer := range answers {
			add(&result, answer.Value)
		}
		result.Unanswered = unanswered(answers)
	}
	return c.reply(result)
}

func add(sum *protocol.DeadLetterResult, r protocol.DeadLetterResult) {
	sum.Matched += r.Matched
	sum.Replayed += r.Replayed
	sum.Dropped += r.Dropped
	sum.Failed += r.Failed
	sum.Errors = append(sum.Errors, r.Errors...)
	sum.Errors = sum.Errors[:min(len(sum.Errors), protocol.MaxProblems)]
}
