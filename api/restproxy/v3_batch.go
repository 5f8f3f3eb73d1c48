package restproxy

import (
	"bytes"
	"net/http"
	"unicode/utf8"

	"headgate/api"
	"headgate/protocol"
)

const maxEntryID = 80

var batchMembers = []string{"entries"}

// produceBatch takes records that carry ids, and sorts their reports into successes and failures.
func (c *call) produceBatch() *failure {
	if f := c.checkCluster(); f != nil {
		return f
	}
	body, f := c.readBody()
	if f != nil {
		return f
	}
	defer body.Release()
	events, f := c.scanBatch(body)
	if f != nil {
		return c.record(f)
	}
	c.sendEntries(body, events)

	c.beginReply()
	c.reporter.begin(c.http.Param("cluster"), c.topic)
	for _, list := range [...]struct {
		opening string
		failed  bool
	}{{`{"successes":[`, false}, {`],"failures":[`, true}} {
		c.reply = append(c.reply, list.opening...)
		for i := range events {
			n := &c.entries[i]
			if list.failed != (n.failure != nil) {
				continue
			}
			c.reply = append(append(append(c.reply, `{"id":`...), n.id...), ',')
			if list.failed {
				c.reply = n.failure.inV3().appendFields(c.reply)
			} else {
				c.reply = c.reporter.appendStored(c.reply, n)
			}
			c.reply = append(c.reply, "},"...)
		}
		c.reply = bytes.TrimSuffix(c.reply, []byte(","))
	}
	c.reply = append(c.reply, "]}"...)
	c.answer(http.StatusMultiStatus)
	return nil
}

func (c *call) scanBatch(body *api.Body) (events []protocol.Event, f *failure) {
	s := c.newV3Scanner(body.Bytes, v3EntryMembers)
	scanEntry := func() {
		if s.fault != nil {
			s.data()
		} else if events, f = s.appendRecord(body); f != nil {
			s.fail(f)
			s.data()
		} else if last := len(events) - 1; c.entries[last].failure == nil {
			c.entries[last].failure = c.translateV3(&events[last], &c.entries[last], &s)
		}
	}
	if s.next() {
		s.object("the body", batchMembers, func(member string) { s.array(member, scanEntry) })
	}
	if f := s.finish(); f != nil {
		return nil, f
	}
	return events, checkIDs(c.entries)
}

func checkIDs(entries []entry) *failure {
	if len(entries) == 0 {
		return malformedf(invalidBatch, `the batch is empty: send {"entries":[{"id":"1","value":{"data":...}}]}`)
	}
	var last []byte
	rising := true // as most clients number them, which needs no set to show them distinct
	for i := range entries {
		var id []byte
		if text := entries[i].id; text != nil && text[0] == '"' {
			id = unquote(text)
		}
		if len(id) == 0 || len(id) > maxEntryID && utf8.RuneCount(id) > maxEntryID {
			return malformedf(invalidBatch, "an entry's id must be a string of 1 to %d characters", maxEntryID).at(i)
		}
		rising, last = rising && (len(id) > len(last) || len(id) == len(last) && follows(id, last)), id
	}
	if rising {
		return nil
	}
	seen := make(map[string]struct{}, len(entries))
	for i := range entries {
		id := unquote(entries[i].id)
		if seen[string(id)] = struct{}{}; len(seen) == i {
			return malformedf(invalidBatch, "the id %q is that of an earlier entry", id).at(i)
		}
	}
	return nil
}

// follows compares ids of one length. They are too short for package bytes to pay.
func follows(id, last []byte) bool {
	for i, c := range id {
		if c != last[i] {
			return c > last[i]
		}
	}
	return false
}
