package restproxy

import (
	"bytes"
	"net/http"
	"slices"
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
	c.reply = c.appendReports(append(c.reply, `{"successes":[`...), false)
	c.reply = c.appendReports(append(c.reply, `],"failures":[`...), true)
	c.reply = append(c.reply, "]}"...)
	c.answer(http.StatusMultiStatus)
	return nil
}

// appendReports lists the entries that have failed, or the others.
func (c *call) appendReports(dst []byte, failed bool) []byte {
	for i := range c.entries {
		n := &c.entries[i]
		if failed != (n.failure != nil) {
			continue
		}
		if dst = append(append(append(dst, `{"id":`...), n.id...), ','); failed {
			dst = n.failure.inV3().appendFields(dst)
		} else {
			dst = c.reporter.appendStored(dst, n)
		}
		dst = append(dst, "},"...)
	}
	return bytes.TrimSuffix(dst, []byte(","))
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
			if fault := c.translateV3(&events[last], &c.entries[last], &s); fault != nil {
				c.entries[last].failure = fault
			}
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
			if id = text[1 : len(text)-1]; slices.Contains(id, '\\') { // quicker than unquote on a few bytes
				id = unquote(text)
			}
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
