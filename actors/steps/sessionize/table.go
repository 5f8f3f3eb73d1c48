package sessionize

import (
	"crypto/sha256"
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

// cachedCost is the most memory that a cached session takes, with its share of an emptier map.
const cachedCost = 96

// table is the sessions in a step's state, behind a cache.
type table struct {
	state protocol.State
	limit int // on the cache's length, kept at each commit
	// cache holds no pointers, so the garbage collector does not read it.
	cache    map[cacheKey]cached
	complete bool              // the state has no session that the cache lacks
	open     map[string]*entry // those used since the last commit
}

type cached struct{ start, last, count int64 }

// cacheKey is a short key after its length, or a hash of a longer one.
type cacheKey [16]byte

func cacheKeyOf(key []byte) (k cacheKey) {
	if len(key) >= len(k) {
		sum := sha256.Sum256(key)
		key = sum[:]
	}
	k[0] = byte(len(key))
	copy(k[1:], key)
	return k
}

type entry struct {
	session
	key   string
	dirty bool
}

// load fills the cache, since one scan is far quicker than a read for each key.
func (t *table) load() (damaged error) {
	t.cache, t.open, t.complete = map[cacheKey]cached{}, map[string]*entry{}, true
	err := t.state.Scan([]byte(sessionPrefix), []byte{sessionPrefix[0] + 1}, func(key, value []byte) bool {
		if t.complete = len(t.cache) < t.limit; t.complete {
			var c cached
			damaged = readNumbers(value, &c.start, &c.last, &c.count)
			t.cache[cacheKeyOf(key[len(sessionPrefix):])] = c
		}
		return t.complete && damaged == nil
	})
	return errors.Join(err, damaged)
}

// get returns a key's entry, whose session is zero if it has none. A change must set dirty.
func (t *table) get(key []byte) (*entry, error) {
	if e := t.open[string(key)]; e != nil {
		return e, nil
	}
	e := &entry{key: string(key)}
	c, ok := t.cache[cacheKeyOf(key)]
	if !ok && !t.complete {
		value, err := t.state.Get([]byte(sessionPrefix + e.key))
		if value != nil {
			err = readNumbers(value, &c.start, &c.last, &c.count)
		}
		if err != nil {
			return nil, err
		}
	}
	if c.count > 0 {
		e.session = session{c.start, c.last, c.count, ID(e.key, c.start)}
	}
	t.open[e.key] = e
	return e, nil
}

// changes appends the writes since its last call, and brings the cache within its limit.
func (t *table) changes(writes []protocol.StateWrite) []protocol.StateWrite {
	for _, e := range t.open {
		w := protocol.StateWrite{Key: []byte(sessionPrefix + e.key)}
		if k := cacheKeyOf(w.Key[len(sessionPrefix):]); e.count > 0 {
			t.cache[k], w.Value = cached{e.start, e.last, e.count}, numbers(e.start, e.last, e.count)
		} else {
			delete(t.cache, k)
		}
		if e.dirty {
			writes = append(writes, w)
		}
	}
	clear(t.open)
	// A map's order is random, and so is the choice of what to forget.
	for k := range t.cache {
		if len(t.cache) <= t.limit {
			break
		}
		delete(t.cache, k)
		t.complete = false
	}
	return writes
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
