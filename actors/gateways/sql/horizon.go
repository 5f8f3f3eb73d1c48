package sql

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// longWait is how long open transactions may hold the horizon before the log says so.
const longWait = time.Minute

// horizon finds the value of the first cursor column below which no row can appear any more.
//
// It notes the highest value there is, lets the grace pass, lists the transactions then open, and
// waits until those have ended. A transaction that starts later chooses a value at least as high.
type horizon struct {
	source *source
	log    *slog.Logger
	known  bool
	value  place // one mark, or nil if the source had no rows

	candidate place
	notedAt   time.Time       // zero if there is no candidate
	awaited   map[string]bool // nil until listed; true for a transaction that is prepared
	warned    bool
}

// advance takes what steps it can without waiting.
func (h *horizon) advance(ctx context.Context) error {
	if h.notedAt.IsZero() {
		top, err := h.source.top(ctx)
		if err != nil || h.known && slices.Equal(top, h.value) {
			return err
		}
		h.candidate, h.notedAt, h.awaited, h.warned = top, time.Now(), nil, false
	}
	if time.Since(h.notedAt) < time.Duration(h.source.Grace) {
		return nil
	}
	open, fresh, err := h.source.openTransactions(ctx)
	if err != nil || !fresh {
		return err
	}
	if h.awaited != nil {
		// A transaction gets a new name when it is prepared, so any prepared one may be one that
		// was awaited while it ran.
		anyRan := slices.Contains(slices.Collect(maps.Values(h.awaited)), false)
		maps.DeleteFunc(open, func(name string, prepared bool) bool {
			_, awaited := h.awaited[name]
			return !awaited && (!prepared || !anyRan)
		})
	}
	if h.awaited = open; len(open) == 0 {
		h.known, h.value, h.notedAt = true, h.candidate, time.Time{}
	} else if !h.warned && time.Since(h.notedAt) > time.Duration(h.source.Grace)+longWait {
		h.warned = true
		h.log.Warn("waiting for transactions that have long been open, and may still commit rows", "transactions", len(open))
	}
	return nil
}
