package metrics

import (
	"iter"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

// table gives the first maxLabels names a value each, and has all others share one. Looking up
// takes no lock.
type table[V any] struct {
	named atomic.Pointer[map[string]*V] // replaced, never changed
	rest  V
	mu    sync.Mutex // held to add a name
}

func (t *table[V]) load() map[string]*V {
	if named := t.named.Load(); named != nil {
		return *named
	}
	return nil
}

// get returns a name's value. A new name gets one of its own only if add is set and there is room.
func (t *table[V]) get(name string, add bool) *V {
	named := t.load()
	if v := named[name]; v != nil {
		return v
	}
	if !add || len(named) >= maxLabels {
		return &t.rest
	}
	return t.add(name)
}

func (t *table[V]) add(name string) *V {
	t.mu.Lock()
	defer t.mu.Unlock()
	named := t.load()
	if v := named[name]; v != nil {
		return v
	}
	if len(named) >= maxLabels {
		return &t.rest
	}
	v := new(V)
	grown := map[string]*V{strings.Clone(name): v} // the name may be a part of a long URL
	maps.Copy(grown, named)
	t.named.Store(&grown)
	return v
}

// all visits every value with its label.
func (t *table[V]) all() iter.Seq2[string, *V] {
	return func(visit func(string, *V) bool) {
		for name, v := range t.load() {
			if !visit(name, v) {
				return
			}
		}
		visit(other, &t.rest)
	}
}
