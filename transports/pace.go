package transports

import (
	"sync"
	"time"

	"headgate/protocol"
)

// maxPace is the longest that an ack is held back for a drain to catch up.
const maxPace = 50 * time.Millisecond

// paced returns a commit's Synced, delayed while a working destination's queue is filling its
// memory. Many senders would otherwise outrun the one drain, and their records would be written to
// tables and read back, at twice the cost. A destination that is slow or down spills all the same,
// and from then on holds up nobody.
func paced(c *Commit) func() {
	if c.Ack != protocol.Persisted || c.Synced == nil || len(c.tickets) != 1 || !c.tickets[0].queue.crowded() {
		return c.Synced
	}
	q, ack := c.tickets[0].queue, sync.OnceFunc(c.Synced)
	return func() {
		q.journal.mu.Lock()
		hold := q.crowded()
		if hold {
			q.heldAcks = append(q.heldAcks, ack)
			time.AfterFunc(maxPace, ack)
		}
		q.journal.mu.Unlock()
		if !hold {
			ack()
		}
	}
}

func (q *queue) crowded() bool {
	return q.memory > queueMemory/2 && q.spilledFrom == 0 && q.down() == nil
}

// dueAcks returns the acks that need be held no longer.
func (q *queue) dueAcks() (acks []func()) {
	if !q.crowded() {
		acks, q.heldAcks = q.heldAcks, nil
	}
	return acks
}
