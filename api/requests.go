package api

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"headgate/api/peers"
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
	keep, limit, all := requestFilter(c), int(min(c.number("limit", defaultRecent), maxRecent)), c.spansNodes()
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	reports := append([]*protocol.Report{}, d.engine.Recent(limit, keep)...)
	if all {
		reports = withPeers(c, reports)
		slices.SortStableFunc(reports, func(a, b *protocol.Report) int { return b.At.Compare(a.At) })
	}
	return c.reply(reports[:min(limit, len(reports))])
}

func (d *Door) getRequest(c *call) error {
	wait, all := c.duration("wait", time.Duration(d.limits.MaxTimeout)), c.spansNodes()
	if err := c.checkParameters(); err != nil {
		return err
	}
	var id protocol.ID
	if text := c.gin.Param("id"); id.UnmarshalText([]byte(text)) != nil {
		return refuse(protocol.CodeNotFound, "%.64q is not a request's id, which is a UUID", text)
	}
	report, err := d.findRequest(c, id, wait)
	if err != nil && all && isNotFound(err) {
		report, err = d.findOnPeers(c, id, wait, err)
	}
	if err != nil {
		return err
	}
	return c.reply(report)
}

// findOnPeers returns the first report that another node gives.
func (d *Door) findOnPeers(c *call, id protocol.ID, wait time.Duration, missing error) (*protocol.Report, error) {
	if wait > 0 {
		release, err := d.holdReader()
		if err != nil {
			return nil, err
		}
		defer release()
	}
	ctx, cancel := d.Context(c.gin)
	defer cancel()
	defer time.AfterFunc(wait+peerPatience, cancel).Stop()
	answers := peers.Ask(d.config.Peers, func(p *peers.Peer) (*protocol.Report, error) {
		report, err := relayJSON[*protocol.Report](ctx, c, p)
		if err == nil {
			cancel()
		}
		return report, err
	})
	for _, answer := range answers {
		if answer.Err == nil {
			return answer.Value, nil
		}
	}
	silent := unanswered(answers)
	setUnanswered(c.gin, silent)
	return nil, notAnywhere(missing, silent, "the request "+id.String())
}

func (d *Door) findRequest(c *call, id protocol.ID, wait time.Duration) (*protocol.Report, error) {
	ctx, cancel := d.Context(c.gin)
	defer cancel()
	report, err := d.engine.Request(c.gin.Request.Context(), id, 0)
	if err != nil {
		return nil, err
	}
	if report.Principal != c.caller.Name() && (!c.caller.Can(CanRead) || !c.caller.Sees(report.Stream)) {
		return nil, refuse(protocol.CodeNotFound, "the token %q can see no request %s", c.caller.Name(), id)
	}
	if wait > 0 && report.Pending() {
		release, err := d.holdReader()
		if err != nil {
			return nil, err
		}
		defer release()
		later, err := d.engine.Request(ctx, id, wait)
		if err == nil {
			report = later
		} else if ctx.Err() == nil {
			return nil, err
		}
	}
	return report, nil
}

// watch sends each report as a server-sent event with no name, which is what EventSource's
// onmessage hears.
func (d *Door) watch(c *call) error {
	keep, all := requestFilter(c), c.spansNodes()
	if err := c.check(CanRead, ""); err != nil {
		return err
	}
	return d.serveFeed(c.gin, "text/event-stream", func(ctx context.Context, f *feed) error {
		f.pending = append(f.pending, ": watching\n\n"...)
		startPeers := func() {}
		if all {
			var stop func()
			startPeers, stop = watchPeers(ctx, c, f)
			defer stop()
		}
		defer f.beat(time.Duration(d.limits.WriteTimeout)/2, []byte(": alive\n\n"))()
		err := d.engine.Watch(ctx, func(reports []*protocol.Report, missed int) error {
			defer startPeers()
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
