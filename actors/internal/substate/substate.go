// Package substate gives a gateway or a step its own part of the durable state.
package substate

import "headgate/protocol"

// State is the keys of Whole that start with Prefix, which ends in "/". As a [protocol.State] it
// shows them without it.
type State struct {
	Whole  protocol.State
	Prefix string
}

func (s State) key(key []byte) []byte { return append([]byte(s.Prefix), key...) }

// Get implements [protocol.State].
func (s State) Get(key []byte) ([]byte, error) { return s.Whole.Get(s.key(key)) }

// Scan implements [protocol.State].
func (s State) Scan(from, to []byte, visit func(key, value []byte) bool) error {
	end := s.key(to)
	if to == nil {
		end[len(end)-1]++
	}
	return s.Whole.Scan(s.key(from), end, func(key, value []byte) bool { return visit(key[len(s.Prefix):], value) })
}

// AppendWrites appends the writes to Whole that stand for those to s.
func (s State) AppendWrites(dst, writes []protocol.StateWrite) []protocol.StateWrite {
	for _, w := range writes {
		dst = append(dst, protocol.StateWrite{Key: s.key(w.Key), Value: w.Value})
	}
	return dst
}
