package sql

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"headgate/internal/jsonscan"
	"headgate/protocol"
)

const (
	pageBytes = 4 << 20
	// recount is how long a lag is estimated from the last count.
	recount = 10 * time.Second

	codeBadColumn = "unreadable_column"
)

// reader turns the source's rows into events, a page at a time. No query is open while it emits,
// which may take as long as the gateway is paused.
type reader struct {
	*source
	name     string
	emit     func(protocol.Pull) error
	position *position
	horizon  horizon

	lag       int64
	countedAt time.Time
	announced bool // something has been emitted, which tells the runner that the source is up

	// The page in hand.
	events  []protocol.Event
	size    int
	last    place
	twins   map[protocol.ID]int // the rows met at last, and how often each
	ties    int                 // how many those are
	stalled bool
}

// scan reads from the floor. It is complete unless the window filled up with rows above the horizon.
func (r *reader) scan(ctx context.Context) (complete bool, err error) {
	if err := r.describe(ctx); err != nil {
		return false, err
	}
	// The horizon holds for a scan only if it was known before the scan's first row was read.
	if err := r.horizon.advance(ctx); err != nil {
		return false, err
	}
	r.position.startScan()
	r.last, r.ties, r.stalled = r.position.Floor, 0, false
	for !complete && !r.stalled {
		if complete, err = r.readPage(ctx); err != nil {
			return false, err
		}
		if err := r.emitPage(ctx, complete); err != nil {
			return false, err
		}
	}
	return complete, nil
}

// readPage starts at the last row's place, not after it, since more rows may tie with that one.
func (r *reader) readPage(ctx context.Context) (complete bool, err error) {
	if r.ties > r.Window {
		return false, fmt.Errorf("over %d rows have the cursor value %s; add a unique column to the cursor, or raise window", r.Window, r.last)
	}
	limit, read, more := r.Batch+2*r.ties, 0, true
	r.events, r.size, r.ties, r.twins = r.events[:0], 0, 0, map[protocol.ID]int{}
	err = r.each(ctx, r.page(r.last, r.horizon.value, r.position.Furthest, limit), func(row []any) bool {
		read++
		r.take(row)
		more = !r.stalled && len(r.events) < r.Batch && r.size < pageBytes
		return more
	})
	return more && read < limit, err
}

// take adds a row to the page, unless it was taken before or there is no room to remember it.
func (r *reader) take(row []any) {
	p, zone := r.position, row[atZone]
	at := make(place, len(r.cursor))
	for i, c := range r.cursor {
		at[i] = markOf(row[atCursor+i], c)
	}
	if !slices.Equal(at, r.last) {
		switch edge := zone == int64(zoneEdge); {
		case zone == int64(zoneSettled):
			p.raise(at)
		case edge && (r.last == nil || r.last[0] != at[0]):
			p.raise(at[:1])
		case edge && len(p.met) >= r.Window: // too many ties to keep open
			p.raise(at)
		}
		r.last, r.ties = at, 0
		clear(r.twins)
	}
	beyond := row[atBeyond] == int64(1)
	if beyond {
		p.sweep()
	}

	event := r.event(row, at)
	fingerprint := fingerprintOf(event.ID)
	if _, taken := p.seen[fingerprint]; !taken {
		if r.stalled = zone == int64(zoneOpen) && len(p.seen) >= r.Window; r.stalled {
			return
		}
		r.events, r.size = append(r.events, event), r.size+len(event.Data)
	}
	p.meet(fingerprint)
	if r.ties++; beyond {
		p.Furthest = at
	}
}

// event derives its ID from the row's content as well as its place, so that a second change within
// one tick of the cursor is an event too.
func (r *reader) event(row []any, at place) protocol.Event {
	event := protocol.Event{Version: at.String()}
	if row[atDeleted] == int64(1) {
		event.Op = protocol.Delete
	}
	data := append(make([]byte, 0, 32*len(row)), '{')
	for i, c := range r.columns {
		if i > 0 {
			data = append(data, ',')
		}
		var err error
		if data, err = c.appendJSON(append(jsonscan.AppendString(data, c.name), ':'), row[atCursor+len(at)+i]); err != nil {
			event.Fail(r.name, protocol.Problem{Path: c.name, Code: codeBadColumn, Message: "the column " + err.Error()})
		}
	}
	event.Data = append(data, '}')

	id := protocol.DeriveID("sql", r.name, event.Version, event.Op.String(), string(event.Data))
	if event.ID = id; r.twins[id] > 0 {
		event.ID = protocol.DeriveID(id.String(), strconv.Itoa(r.twins[id]))
	}
	r.twins[id]++
	return event
}

func (r *reader) emitPage(ctx context.Context, complete bool) (err error) {
	p, lag := r.position, r.lag-int64(len(r.events))
	switch {
	case complete:
		p.sweep()
		lag = 0
	case len(r.events) == 0 && !r.stalled: // going over rows already taken
	case lag <= 0 || time.Since(r.countedAt) > recount:
		if lag, err = r.countAfter(ctx, p.Furthest); err != nil {
			return err
		}
		r.countedAt = time.Now()
	}
	if r.announced && !p.changed && lag == r.lag {
		return nil
	}
	pull := protocol.Pull{Events: r.events, Version: p.Furthest.String(), Lag: lag}
	if p.changed {
		if pull.Position, err = p.save(); err != nil {
			return err
		}
	}
	r.lag, r.announced = lag, true
	return r.emit(pull)
}
