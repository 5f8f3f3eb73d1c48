package actors

import (
	"context"
	"encoding/binary"
	"sync"
	"time"

	"headgate/internal/store"
	"headgate/internal/wire"
	"headgate/protocol"
)

// keyLife is how long an idempotency key is remembered. Keys are filed by day, so that old ones
// go in one deletion and a lookup reads two places:
//
//	i day[4] key[16]  ->  body-hash summary
const keyLife = 24 * time.Hour

func dayPrefix(at time.Time) []byte {
	return binary.BigEndian.AppendUint32(store.Idempotency.Key(), uint32(at.Unix()/int64(keyLife.Seconds())))
}

// claims holds the keys of the requests that are neither durable nor abandoned yet.
type claims struct {
	mu   sync.Mutex
	held map[protocol.ID]*claim
}

// claim is one request's hold on an idempotency key. A repeat waits for it to be released.
type claim struct {
	of       *claims
	key      protocol.ID
	bodyHash uint64
	released chan struct{}
}

// take returns a new claim, or the claim that holds the key and false.
func (c *claims) take(key protocol.ID, bodyHash uint64) (*claim, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if other := c.held[key]; other != nil {
		return other, false
	}
	if c.held == nil {
		c.held = map[protocol.ID]*claim{}
	}
	c.held[key] = &claim{of: c, key: key, bodyHash: bodyHash, released: make(chan struct{})}
	return c.held[key], true
}

// release may be called more than once, and on nil.
func (c *claim) release() {
	if c == nil {
		return
	}
	c.of.mu.Lock()
	defer c.of.mu.Unlock()
	if c.of.held[c.key] == c {
		delete(c.of.held, c.key)
		close(c.released)
	}
}

// write returns what remembers the key, for the request's commit.
func (c *claim) write(t *trace) protocol.StateWrite {
	return protocol.StateWrite{
		Key:   append(dayPrefix(t.start), c.key[:]...),
		Value: summarize(t).encode(wire.AppendInt(nil, int64(c.bodyHash))),
	}
}

// claimKey returns a claim on the request's key or, if the key has been seen, the reply.
func (e *Engine) claimKey(ctx context.Context, r *protocol.Request, timeout time.Duration) (*claim, *protocol.Report) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	key := r.KeyID()
	c, mine := e.claims.take(key, r.BodyHash)
	for ; !mine; c, mine = e.claims.take(key, r.BodyHash) {
		select {
		case <-c.released:
		case <-ctx.Done():
			return nil, e.cannotTell(r, protocol.CodeTimeout, "an earlier request with this idempotency key is still under way: send this one again")
		}
	}

	first, bodyHash, err := e.findKey(key)
	if first == nil && err == nil {
		return c, nil
	}
	c.release()
	if err != nil {
		return nil, e.cannotTell(r, protocol.CodeUnavailable, "cannot look up the idempotency key: "+err.Error())
	}
	if bodyHash != r.BodyHash {
		return nil, e.Refuse(&r.Metadata, *protocol.Problemf(protocol.CodeIdempotencyConflict,
			"the request %s had this idempotency key and another body: use a new key for new records", first.id))
	}
	first.stream, first.principal = r.Stream, r.Principal
	var report *protocol.Report
	_ = poll(ctx, func() bool { // a repeat waits for what the first sender waited for, and no more
		report, err = e.lookUp(ctx, first.id, first, 0)
		return err != nil || report.Outcome != protocol.Unknown
	})
	if err != nil {
		return nil, e.cannotTell(r, protocol.CodeUnavailable, "cannot look up the first request with this idempotency key: "+err.Error())
	}
	if report.Outcome == protocol.Unknown && len(report.Errors) == 0 {
		report.Errors = []protocol.Problem{*protocol.Problemf(protocol.CodeTimeout, "the first request with this idempotency key is still being delivered")}
	}
	report.Repeat, report.Timeline, report.At, report.Millis, report.Node = true, nil, time.Time{}, 0, ""
	return nil, report
}

// cannotTell is the reply to what may be a repeat of a request that was written.
func (e *Engine) cannotTell(r *protocol.Request, code, message string) *protocol.Report {
	t := e.begin(&r.Metadata, len(r.Events))
	t.fail(protocol.Unknown, protocol.Problem{Code: code, Message: message})
	return e.conclude(t, 0)
}

func (e *Engine) findKey(key protocol.ID) (first *summary, bodyHash uint64, err error) {
	now := time.Now()
	for _, day := range [...]time.Time{now, now.Add(-keyLife)} {
		value, err := e.config.Store.Get(append(dayPrefix(day), key[:]...))
		if err != nil {
			return nil, 0, err
		} else if value == nil {
			continue
		}
		r := wire.NewReader(value)
		if bodyHash, first = uint64(r.Int()), decodeSummary(r); r.Err() != nil || now.Sub(first.id.Time()) < keyLife {
			return first, bodyHash, r.Err()
		}
	}
	return nil, 0, nil
}

func (e *Engine) forgetOldKeys(ctx context.Context) {
	tick := time.NewTicker(time.Hour)
	defer tick.Stop()
	for {
		select {
		case now := <-tick.C:
			e.config.Store.Commit(func(w store.Batch) { w.DeleteRange(store.Idempotency.Key(), dayPrefix(now.Add(-keyLife))) }, nil)
		case <-ctx.Done():
			return
		}
	}
}
