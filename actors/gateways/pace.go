package gateways

import (
	"context"
	"time"
)

const (
	paceBytes = 3 << 20
	paceWait  = time.Second
	paceRest  = 30 * time.Second
)

// pacer keeps a gateway from running far ahead of healthy destinations. A backlog that stays in
// memory is never written to the store's tables and read back, and leaves the journal's room to
// senders, who cannot wait as a source can.
type pacer struct {
	bytes  int       // committed since the last wait
	resume time.Time // of pacing, after a wait in vain
}

// pace waits for delivery once enough has been committed. The wait covers every destination, and
// one that is stuck must not hold up the gateway, so it is short and then not tried for a while.
func (p *pacer) pace(ctx context.Context, engine Engine, committed int) {
	if p.bytes += committed; p.bytes < paceBytes || time.Now().Before(p.resume) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, paceWait)
	defer cancel()
	if p.bytes = 0; engine.Flush(ctx) != nil {
		p.resume = time.Now().Add(paceRest)
	}
}
