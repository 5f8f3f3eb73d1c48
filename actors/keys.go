package actors

import (
	"cmp"
	"context"

	"headgate/protocol"
)

// Holds reports whether a request with this [protocol.Request.KeyID] is remembered or under way.
func (e *Engine) Holds(key protocol.ID) (bool, error) {
	// In this order, since a claim is released only once its key is in the store.
	e.claims.mu.Lock()
	claimed := e.claims.held[key] != nil
	e.claims.mu.Unlock()
	if claimed {
		return true, nil
	}
	first, _, err := e.findKey(key)
	return first != nil, err
}

// Repeat answers a request whose idempotency key has been seen, even while the engine drains.
// For any other it returns nil.
func (e *Engine) Repeat(ctx context.Context, r *protocol.Request) *protocol.Report {
	e.submitting.Add(1)
	defer e.submitting.Add(-1)
	claim, repeat := e.claimKey(ctx, r, cmp.Or(r.Timeout, protocol.DefaultTimeout))
	claim.release()
	return repeat
}
