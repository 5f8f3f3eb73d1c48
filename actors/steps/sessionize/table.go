package sessionize

import (
	"encoding/binary"
	"errors"

	"headgate/protocol"
)

// The step's state:
//
//	c                the newest time seen, and the count of events ever held
//	h TIME SERIAL    a held event, as a dump
//	s KEY            the key's session: start, last, count
//	x TIME KEY       one for each session, at or before its last event: when to look at it again
const (
	clockKey      = "c"
	heldPrefix    = 'h'
	sessionPrefix = "s"
	expiryPrefix  = 'x'
)

// entryCost is the memory that a cached session takes besides its key.
const entryCost = 128

// table is the sessions in a step's state, behind a cache.
type table struct {
	state protocol.State
	limit int // on size, kept at each commit
	size  int
	cache map[string]*entry
	dirty []*entry
}

type entry struct {
	session
	key   string
	dirty bool
}

// get returns a key's entry, whose session is zero if it has none.
func (t *table) get(key []byte) (*entry, error) {
	if e := t.cache[string(key)]; e != nil {
		return e, nil
	}
	e := &entry{key: string(key)}
	value, err := t.state.Get([]byte(sessionPrefix + e.key))
	if value != nil {
		err = readNumbers(value, &e.start, &e.last, &e.count)
		e.id = ID(e.key, e.start)
	}
	if err != nil {
		return nil, err
	}
	t.cache[e.key] = e
	t.size += entryCost + len(key)
	return e, nil
}

// changed notes that an entry must be written.
func (t *table) changed(e *entry) {
	if !e.dirty {
		e.dirty, t.dirty = true, append(t.dirty, e)
	}
}

// changes appends the writes since its last call, and brings the cache within its limit.
func (t *table) changes(writes []protocol.StateWrite) []protocol.StateWrite {
	for _, e := range t.dirty {
		w := protocol.StateWrite{Key: []byte(sessionPrefix + e.key)}
		if e.dirty = false; e.count > 0 {
			w.Value = numbers(e.start, e.last, e.count)
		} else {
			t.evict(e)
		}
		writes = append(writes, w)
	}
	t.dirty = nil
	// A map's order is random, and so is the choice of what to forget.
	for _, e := range t.cache {
		if t.size <= t.limit {
			break
		}
		t.evict(e)
	}
	return writes
}

func (t *table) evict(e *entry) {
	delete(t.cache, e.key)
	t.size -= entryCost + len(e.key)
}

func numbers(values ...int64) []byte {
	text := make([]byte, 0, 24)
	for _, v := range values {
		text = binary.AppendVarint(text, v)
	}
	return text
}

func readNumbers(text []byte, into ...*int64) error {
	for _, p := range into {
		v, n := binary.Varint(text)
		if n <= 0 {
			return errors.New("the stored state of the sessions is damaged")
		}
		*p, text = v, text[n:]
	}
	return nil
}
