package avro

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"math/rand/v2"
	"strings"

	"headgate/internal/jsonscan"
)

// word returns the eight bytes at b[i], little-endian.
func word(b []byte, i int) uint64 { return binary.LittleEndian.Uint64(b[i : i+8]) }

// firstWord returns up to eight bytes from the start of b, padded with zeros.
func firstWord(b []byte) (w uint64) {
	for n := min(len(b), 8) - 1; n >= 0; n-- {
		w = w<<8 | uint64(b[n])
	}
	return w
}

// label is a field's name as compact JSON has it, quotes and colon included, ready to be compared
// with the input sixteen bytes at once.
type label struct {
	words, masks [2]uint64
	text         string
}

func newLabel(name string) label {
	var text, mask [16]byte
	l := label{text: string(jsonscan.AppendString(nil, name)) + ":"}
	for n := range copy(text[:], l.text) {
		mask[n] = 0xff
	}
	l.words = [2]uint64{word(text[:], 0), word(text[:], 8)}
	l.masks = [2]uint64{word(mask[:], 0), word(mask[:], 8)}
	return l
}

// starts reports whether b, of sixteen bytes or more, begins with the label's first sixteen.
func (l *label) starts(b []byte) bool {
	return (binary.LittleEndian.Uint64(b[8:])&l.masks[1]^l.words[1])|(binary.LittleEndian.Uint64(b)&l.masks[0]^l.words[0]) == 0
}

// nameTable maps names to indexes. Unlike a Go map, it can hash a name with the same loads that
// find where its JSON string ends.
type nameTable struct {
	slots []nameSlot // a power of two, at most half full
	count int
}

type nameSlot struct {
	hash  uint64
	name  string
	index int32
	used  bool
}

// multiplier is random, so that no schema can be written to collide.
var multiplier = rand.Uint64() | 1

// mix is one-to-one in w: two names of one length, under eight bytes, never share a hash.
func mix(hash, w uint64) uint64 { return (bits.RotateLeft64(hash, 29) ^ w) * multiplier }

func hashName(name []byte) (hash uint64) {
	for ; len(name) >= 8; name = name[8:] {
		hash = mix(hash, word(name, 0))
	}
	return mix(hash, firstWord(name))
}

// add reports whether the name is new. One that is not keeps its index.
func (t *nameTable) add(name string, index int) bool {
	if t.find([]byte(name)) >= 0 {
		return false
	}
	if t.count++; t.count*3 > len(t.slots) {
		old := t.slots
		t.slots = make([]nameSlot, max(4, 2*len(old)))
		for _, slot := range old {
			if slot.used {
				t.place(slot)
			}
		}
	}
	t.place(nameSlot{hashName([]byte(name)), name, int32(index), true})
	return true
}

// home returns the slot at which the search for a hash starts.
func (t *nameTable) home(hash uint64) int {
	n, _ := bits.Mul64(hash, uint64(len(t.slots)))
	return int(n)
}

func (t *nameTable) place(slot nameSlot) {
	n := t.home(slot.hash)
	for t.slots[n].used {
		n = (n + 1) & (len(t.slots) - 1)
	}
	t.slots[n] = slot
}

// find returns the name's index, or -1.
func (t *nameTable) find(name []byte) int { return t.search(hashName(name), name) }

func (t *nameTable) search(hash uint64, name []byte) int {
	for n := t.home(hash); n < len(t.slots) && t.slots[n].used; n = (n + 1) & (len(t.slots) - 1) {
		slot := &t.slots[n]
		if slot.hash == hash && len(slot.name) == len(name) && (len(name) < 8 || slot.name == string(name)) {
			return int(slot.index)
		}
	}
	return -1
}

// lookup reads the string at i and returns its index in names, or -1, and its end.
func (e *Encoder) lookup(names *nameTable, i int) (index, end int) {
	src := e.src
	if jsonscan.At(src, i) != '"' {
		return -1, stop
	}
	var hash uint64
	for j := i + 1; j+8 <= len(src); j += 8 {
		w := word(src, j)
		special := jsonscan.Special(w)
		if special == 0 {
			hash = mix(hash, w)
			continue
		}
		if j += bits.TrailingZeros64(special) >> 3; src[j] != '"' {
			break
		}
		return names.search(mix(hash, w&((special^(special-1))>>8)), src[i+1:j]), j + 1
	}
	name, end, _ := e.content(i)
	return names.find(name), end
}

// suggest returns "; did you mean ...?" if one of the known names is near to name, and else "".
func suggest(name string, known iter.Seq[string]) string {
	const longest, mostTried = 64, 512
	if len(name) > longest {
		return ""
	}
	folded := fold(name)
	best, limit, tried := "", min(2, (len(folded)+1)/3), 0
	for candidate := range known {
		if tried++; tried > mostTried || limit < 0 {
			break
		}
		if len(candidate) > 2*longest {
			continue
		}
		for other := fold(candidate); limit >= 0 && within(folded, other, limit); limit-- {
			best = candidate
		}
	}
	if best == "" {
		return ""
	}
	return `; did you mean "` + best + `"?`
}

// fold evens out the differences between snake_case, kebab-case and camelCase.
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// within reports whether a becomes b by at most edits insertions, deletions, changes and swaps.
func within(a, b string, edits int) bool {
	if max(len(a)-len(b), len(b)-len(a)) > edits {
		return false
	}
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return true
	}
	if edits--; edits < 0 {
		return false
	}
	return within(a[1:], b[1:], edits) || within(a[1:], b, edits) || within(a, b[1:], edits) ||
		len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && within(a[2:], b[2:], edits)
}
