package sessionize

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"headgate/actors/steps/internal/option"
	"headgate/internal/jsonscan"
	"headgate/protocol"
)

// source names the step in failures.
const source = "sessionize"

const (
	// stride is how many held events, and how many sessions, one new event may settle. A leap in
	// time is thus worked off bit by bit, in an order that does not depend on where batches end.
	stride = 8
	// flushCount and flushBytes bound one Flush.
	flushCount = 4096
	flushBytes = 4 << 20
	// never is the newest time before any event, and leaves room to subtract from.
	never = math.MinInt64 / 2
)

type step struct {
	settings
	newest, serial int64
	clockChanged   bool
	sessions       table
	held, expiry   *queue
}

var _ protocol.StatefulStep = (*step)(nil)

// Restore implements [protocol.StatefulStep].
func (s *step) Restore(state protocol.State) error {
	*s = step{
		settings: s.settings,
		newest:   never,
		sessions: table{state: state, limit: s.memory * 13 / 16 / cachedCost},
		held:     newQueue(state, heldPrefix, s.memory/8),
		expiry:   newQueue(state, expiryPrefix, s.memory/16),
	}
	if err := s.sessions.load(); err != nil {
		return err
	}
	clock, err := state.Get([]byte(clockKey))
	if clock == nil {
		return err
	}
	return readNumbers(clock, &s.newest, &s.serial)
}

// Changes implements [protocol.StatefulStep].
func (s *step) Changes() []protocol.StateWrite {
	writes := s.expiry.changes(s.held.changes(s.sessions.changes(nil)))
	if s.clockChanged {
		writes = append(writes, protocol.StateWrite{Key: []byte(clockKey), Value: numbers(s.newest, s.serial)})
	}
	s.clockChanged = false
	return writes
}

// Apply implements [protocol.Step].
func (s *step) Apply(_ context.Context, out, events []protocol.Event) ([]protocol.Event, error) {
	now := time.Now().UnixMilli()
	for i := range events {
		var err error
		if out, err = s.take(out, &events[i], now); err != nil {
			return nil, err
		}
		if out, _, err = s.release(out, s.newest-s.lateness, stride); err != nil {
			return nil, err
		}
		if out, _, err = s.expire(out, s.floor(), stride); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// Flush implements [protocol.StatefulStep]. Idleness lets held events go but closes no session,
// so that a pause in the source does not change where sessions end.
func (s *step) Flush(out []protocol.Event, idle time.Duration, last bool) ([]protocol.Event, bool, error) {
	due, floor := s.newest-s.lateness, s.floor()
	if last || idle >= s.idle {
		due = math.MaxInt64
	}
	if last && s.summary != "" {
		floor = math.MaxInt64
	}
	out, more, err := s.release(out, due, flushCount)
	if more || err != nil {
		return out, more, err
	}
	return s.expire(out, floor, flushCount)
}

// floor is the earliest time that an event may still have.
func (s *step) floor() int64 { return s.newest - s.lateness - s.skew }

// take refuses a new event, holds it, or gives it its session.
func (s *step) take(out []protocol.Event, e *protocol.Event, now int64) ([]protocol.Event, error) {
	var key []byte
	at := s.newest // a delete waits behind every event before it
	if e.Op != protocol.Delete {
		var ok bool
		if key, at, ok = s.read(e); !ok || !s.timely(e, at, now) {
			return append(out, *e), nil
		}
		s.newest, s.clockChanged = max(s.newest, at), true
	}
	first, err := s.held.peek()
	if err != nil {
		return nil, err
	}
	if first == nil && s.lateness == 0 {
		return s.assign(out, e, key, at)
	}
	own := *e
	own.Data, own.Key, own.Headers = bytes.Clone(e.Data), bytes.Clone(e.Key), slices.Clone(e.Headers)
	s.serial, s.clockChanged = s.serial+1, true
	s.held.push(at, binary.BigEndian.AppendUint64(nil, uint64(s.serial)), &own)
	return out, nil
}

// read returns an event's key and time, or fails it.
func (s *step) read(e *protocol.Event) (key []byte, at int64, ok bool) {
	value, _ := e.Lookup(s.key, nil)
	key, err := readKey(value)
	if err != nil {
		e.Fail(source, *option.ProblemAt(CodeNoKey, s.key, err))
		return nil, 0, false
	}
	value, _ = e.Lookup(s.time, nil)
	if at, err = readTime(value); err != nil {
		e.Fail(source, *option.ProblemAt(CodeNoTime, s.time, err))
	}
	return key, at, err == nil
}

// timely fails an event that is too late, or so far ahead that it would make all others late.
func (s *step) timely(e *protocol.Event, at, now int64) bool {
	switch {
	case at < s.floor():
		s.failTime(e, CodeLate, "the event is %v behind the newest one, and lateness and skew allow %v",
			span(s.newest-at), span(s.lateness+s.skew))
	case s.newest != never && at > max(now, s.newest)+s.maxAhead:
		s.failTime(e, CodeEarly, "the event is ahead of both the clock and the newest event by more than max_ahead, %v", span(s.maxAhead))
	default:
		return true
	}
	return false
}

func (s *step) failTime(e *protocol.Event, code, format string, args ...any) {
	e.Fail(source, *option.ProblemAt(code, s.time, fmt.Errorf(format, args...)))
}

func span(millis int64) time.Duration {
	return time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

// assign appends an event with its session's ID, after the summary of a session that it ends.
func (s *step) assign(out []protocol.Event, e *protocol.Event, key []byte, at int64) ([]protocol.Event, error) {
	if e.Op == protocol.Delete {
		return append(out, *e), nil
	}
	current, err := s.sessions.get(key)
	if err != nil {
		return nil, err
	}
	if current.count > 0 && at < max(current.start, current.last-s.lateness) {
		s.failTime(e, CodeLate, "the event is %v behind one of the same key that has already gone on: raise lateness or idle",
			span(current.last-at))
		return append(out, *e), nil
	}
	next := current.session
	next.add(key, at, s.timeout)
	if err := e.Put(s.into, next.appendID(make([]byte, 0, 38))); err != nil {
		e.Fail(source, *option.ProblemAt(option.CodeStepFailed, s.into, err))
		return append(out, *e), nil
	}
	if current.count == 0 {
		s.expiry.push(at, key, nil)
	} else if next.count == 1 {
		out = s.summarize(out, current)
	}
	current.session = next
	current.dirty = true
	return append(out, *e), nil
}

// release lets up to limit held events go, whose time is not after due.
func (s *step) release(out []protocol.Event, due int64, limit int) (_ []protocol.Event, more bool, _ error) {
	for size := 0; limit > 0 && size < flushBytes; limit-- {
		first, err := s.held.peek()
		if first == nil || first.time() > due {
			return out, false, err
		}
		s.held.pop()
		size += first.size()
		e := first.event
		if e == nil {
			events, _, err := protocol.Slurp(first.dump)
			if err != nil {
				return nil, false, fmt.Errorf("read a held event: %w", err)
			}
			e = &events[0]
		}
		var key []byte
		if e.Op != protocol.Delete {
			if key, _, _ = s.read(e); e.Failures() != nil { // the paths have changed since it was held
				out = append(out, *e)
				continue
			}
		}
		if out, err = s.assign(out, e, key, first.time()); err != nil {
			return nil, false, err
		}
	}
	return out, true, nil
}

// expire looks at up to limit sessions, and closes those that no event from floor on can join.
func (s *step) expire(out []protocol.Event, floor int64, limit int) (_ []protocol.Event, more bool, _ error) {
	held, err := s.held.peek()
	if err != nil {
		return nil, false, err
	}
	if held != nil {
		floor = min(floor, held.time())
	}
	for ; limit > 0; limit-- {
		first, err := s.expiry.peek()
		if first == nil || first.time()+s.timeout >= floor {
			return out, false, err
		}
		s.expiry.pop()
		key := []byte(first.key[timeEnd:])
		current, err := s.sessions.get(key)
		if err != nil {
			return nil, false, err
		}
		if current.last+s.timeout >= floor {
			s.expiry.push(current.last, key, nil)
			continue
		}
		out = s.summarize(out, current)
		current.session = session{}
		current.dirty = true
	}
	return out, true, nil
}

func (s *step) summarize(out []protocol.Event, closed *entry) []protocol.Event {
	if s.summary == "" {
		return out
	}
	data := jsonscan.AppendString(append(make([]byte, 0, 160), `{"key":`...), closed.key)
	data = closed.appendID(append(data, `,"session_id":`...))
	data = fmt.Appendf(data, `,"start":%d,"end":%d,"count":%d}`, closed.start, closed.last, closed.count)
	return append(out, protocol.Event{Data: data, Stream: s.summary, ID: closed.id})
}
