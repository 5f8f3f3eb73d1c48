package store

// Space is the first byte of a key. It says which part of the server owns the key; each owner
// describes the rest beside its code.
type Space byte

// The key spaces of format 1.
const (
	Catalog     Space = 'c' // the catalog's log
	DeadLetters Space = 'd'
	State       Space = 'g' // gateways' positions and steps' state
	Idempotency Space = 'i'
	Journal     Space = 'j' // batches that wait for their destination
	Local       Space = 'l' // the local transport's records
	meta        Space = 'm' // the store's own
	LocalEnds   Space = 'n' // the local transport's streams
	Notes       Space = 'q' // each destination's round under way
	Pending     Space = 'r' // journal entries by request
)

// Key returns a key in the space, with room to append to.
func (s Space) Key(parts ...string) []byte {
	size := 32
	for _, part := range parts {
		size += len(part)
	}
	key := append(make([]byte, 0, size), byte(s))
	for _, part := range parts {
		key = append(key, part...)
	}
	return key
}

// After returns the least key that sorts after every key that starts with prefix.
func After(prefix []byte) []byte {
	end := append([]byte(nil), prefix...)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++ // the first byte is a Space, never 0xff
	return end
}
