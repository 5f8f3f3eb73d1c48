package extsort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// run is the rows in memory.
type run struct {
	rows    []byte
	entries []entry
	spare   []entry
	shared  int // the length of the prefix that every key has
}

// entry stands for a row while it is sorted, so that most comparisons do not touch the row.
type entry struct {
	digest uint64 // the 8 bytes of the key after the shared prefix
	rank   int64
	offset uint32
	keyLen uint32
}

const entrySize = 24

func (r *run) size() int { return len(r.rows) + 2*entrySize*len(r.entries) }

func (r *run) add(row Row, memory int) {
	if len(r.entries) == 0 {
		r.shared = len(row.Key)
	} else if first := r.rows[headerSize:][:r.shared]; !bytes.HasPrefix(row.Key, first) {
		r.shared = 0
		for r.shared < len(row.Key) && row.Key[r.shared] == first[r.shared] {
			r.shared++
		}
	}
	// Past a small start the run takes all its room at once: growing by copies would double its
	// peak, and pages that are never touched cost nothing.
	if len(r.rows) > 1<<20 && cap(r.rows) < memory/2 {
		r.rows = append(make([]byte, 0, memory), r.rows...)
		r.entries = append(make([]entry, 0, memory/(headerSize+2*entrySize)+1), r.entries...)
	}
	r.entries = append(r.entries, entry{rank: row.Rank, offset: uint32(len(r.rows)), keyLen: uint32(len(row.Key))})
	r.rows = appendRow(r.rows, row)
}

func (r *run) key(e entry) []byte { return r.rows[e.offset+headerSize:][r.shared:e.keyLen] }

// drain visits the stored rows in order, and empties the run.
func (r *run) drain(visit func(stored []byte) error) error {
	r.sort()
	for _, e := range r.entries {
		stored := r.rows[e.offset:]
		if err := visit(stored[:storedSize(stored)]); err != nil {
			return err
		}
	}
	r.rows, r.entries = r.rows[:0], r.entries[:0]
	return nil
}

// sort orders the entries by digest with a radix sort, then each group of one digest by comparing.
func (r *run) sort() {
	var counts [8][256]int
	for i := range r.entries {
		var digest [8]byte
		copy(digest[:], r.key(r.entries[i]))
		r.entries[i].digest = binary.BigEndian.Uint64(digest[:])
		for place, b := range digest {
			counts[7-place][b]++
		}
	}
	r.spare = slices.Grow(r.spare[:0], len(r.entries))
	from, to := r.entries, r.spare[:len(r.entries)]
	for place := range counts {
		next, total := &counts[place], 0
		if slices.Contains(next[:], len(from)) {
			continue // every key has the same byte here
		}
		for b, n := range next {
			next[b], total = total, total+n
		}
		for _, e := range from {
			b := byte(e.digest >> (8 * place))
			to[next[b]] = e
			next[b]++
		}
		from, to = to, from
	}
	copy(r.entries, from)
	for rest := r.entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].digest == rest[0].digest {
			n++
		}
		if n > 1 {
			slices.SortFunc(rest[:n], r.compare)
		}
		rest = rest[n:]
	}
}

// compare orders two entries of one digest.
func (r *run) compare(a, b entry) int {
	if a.keyLen != b.keyLen || int(a.keyLen)-r.shared > 8 {
		if c := bytes.Compare(r.key(a), r.key(b)); c != 0 {
			return c
		}
	}
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.offset, b.offset))
}
