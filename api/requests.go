package api

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"headgate/protocol"
)

const (
	defaultRecent = 100
	maxRecent     = 10_000
)

var outcomes = []string{
	string(protocol.Produced), string(protocol.Accepted), string(protocol.Valid), string(protocol.Partial),
	string(protocol.Ignored), string(protocol.Invalid), string(protocol.NotProduced), string(protocol.Unknown),
	string(protocol.Refused),
}

// requestFilter reads the parameters stream and outcome.
func requestFilter(c *call) func(*protocol.Report) bool {
	stream := c.text("stream")
	var wanted []string
	c.parse("outcome", "some of "+strings.Join(outcomes, ", "), func(s string) bool {
		wanted = slices.Compact(slices.Sorted(strings.SplitSeq(strings.ToLower(s), ",")))
		return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(outcomes, name) })
	})
	return func(r *protocol.Report) bool {
		return c.caller.Sees(r.Stream) && (stream == "" || protocol.Glob(stream, r.Stream)) &&
			(wanted == nil || slices.Contains(wanted, string(r.Outcome)))
	}
}

func (d *Door) listRequests(c *call) error {
	keep, limit := requestFilter(c), min(c.number("limit", defaultRecent), maxRecent)
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return c.reply(append([]*protocol.Report{}, d.engine.Recent(int(limit), keep)...))
}

func (d *Door) getRequest(c *call) error {
	wait := c.duration("wait", time.Duration(d.limits.MaxTimeout))
	if err := c.checkParameters(); err != nil {
		return err
	}
	var id protocol.ID
	if text := c.gin.Param("id"); id.UnmarshalText([]byte(text)) != nil {
		return refuse(protocol.CodeNotFound, "%.64q is not a request's id, which is a UUID", text)
	}
	ctx, cancel := d.Context(c.gin)
	defer cancel()
	report, err := d.engine.Request(c.gin.Request.Context(), id, 0)
	if err != nil {
		return err
	}
	if report.Principal != c.caller.Name() && (!c.caller.Can(CanRead) || !c.caller.Sees(report.Stream)) {
		return refuse(protocol.CodeNotFound, "the token %q can see no request %s", c.caller.Name(), id)
	}
	if wait > 0 && report.Pending() {
		release, err := d.holdReader()
		if err != nil {
			return err
		}
		defer release()
		later, err := d.engine.Request(ctx, id, wait)
		if err == nil {
			report = later
		} else if ctx.Err() == nil {
			return err
		}
	}
	return c.reply(report)
}

// watch sends each report as a server-sent event with no name, which is what EventSource's
// onmessage hears.
func (d *Door) watch(c *call) error {
	keep := requestFilter(c)
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return d.serveFeed(c.gin, "text/event-stream", func(ctx context.Context, f *feed) error {
		defer f.beat(time.Duration(d.limits.WriteTimeout)/2, []byte(": alive\n\n"))()
		f.pending = append(f.pending, ": watching\n\n"...)
		err := d.engine.Watch(ctx, func(reports []*protocol.Report, missed int) error {
			if missed > 0 {
				f.pending = fmt.Appendf(f.pending, "event: missed\ndata: {\"missed\":%d}\n\n", missed)
			}
			for _, report := range reports {
				if !keep(report) {
					continue
				}
				text, err := json.Marshal(report)
				if err != nil {
					return err
				}
				f.pending = append(append(append(f.pending, "data: "...), text...), "\n\n"...)
				if err := f.spill(); err != nil {
					return err
				}
			}
			if len(f.pending) == 0 {
				return nil
			}
			return f.flush()
		})
		if d.open.Err() != nil {
			return nil
		}
		return err
	})
}
