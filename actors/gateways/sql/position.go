package sql

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"headgate/protocol"
)

// mark is a cursor column's value, kept exactly: a letter for its type, then its text. Only the
// database can order marks.
type mark string

func markOf(value any, c *column) mark {
	switch v := value.(type) {
	case int64:
		return mark("i" + strconv.FormatInt(v, 10))
	case float64:
		return mark("f" + strconv.FormatFloat(v, 'g', -1, 64))
	case []byte:
		if c.class == classBytes || c.class == classOwn {
			return mark("b" + string(v))
		}
		return mark("s" + string(v))
	}
	return mark(fmt.Sprint("s", value))
}

// argument returns the value again, for a query.
func (m mark) argument() any {
	text := string(m[1:])
	switch m[0] {
	case 'i':
		n, _ := strconv.ParseInt(text, 10, 64) // markOf wrote it
		return n
	case 'f':
		f, _ := strconv.ParseFloat(text, 64)
		return f
	case 'b':
		return []byte(text)
	}
	return text
}

// MarshalText uses hex, since a JSON string cannot hold every byte.
func (m mark) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, []byte(m)), nil }

func (m *mark) UnmarshalText(text []byte) error {
	raw, err := hex.AppendDecode(nil, text)
	*m = mark(raw)
	return err
}

// place is the values of the cursor's columns, or of its first few.
type place []mark

func (p place) String() string {
	parts := make([]string, len(p))
	for i, m := range p {
		if parts[i] = string(m[1:]); m[0] == 'b' {
			parts[i] = hex.EncodeToString([]byte(parts[i]))
		}
	}
	return strings.ToValidUTF8(strings.Join(parts, ", "), "?")
}

// position is which rows have been taken: all below Floor, and those in seen.
type position struct {
	Source   protocol.ID `json:"source"`
	Floor    place       `json:"floor"`
	Furthest place       `json:"furthest"` // of any row taken
	Seen     []byte      `json:"seen"`

	// seen holds fingerprints, and whether the scan in hand has met each one's row.
	seen    map[uint64]bool
	met     []uint64
	changed bool // since it was last saved
}

func loadPosition(saved []byte, o *options, log *slog.Logger) (*position, error) {
	source := protocol.DeriveID(append([]string{o.Table, strings.Join(strings.Fields(o.Query), " ")}, o.Cursor...)...)
	p := &position{Source: source}
	if saved != nil {
		if err := json.Unmarshal(saved, p); err != nil {
			return nil, fmt.Errorf("the saved position is damaged: %w", err)
		}
	}
	if p.Source != source {
		log.Warn("the table, query or cursor has changed, so the gateway starts from the first row")
		p = &position{Source: source}
	}
	p.seen = map[uint64]bool{}
	for rest := p.Seen; len(rest) >= 8; rest = rest[8:] {
		p.seen[binary.BigEndian.Uint64(rest)] = false
	}
	return p, nil
}

func (p *position) save() ([]byte, error) {
	p.Seen, p.changed = p.Seen[:0], false
	for fingerprint := range p.seen {
		p.Seen = binary.BigEndian.AppendUint64(p.Seen, fingerprint)
	}
	return json.Marshal(p)
}

func fingerprintOf(id protocol.ID) uint64 {
	return binary.BigEndian.Uint64(id[:8]) ^ binary.BigEndian.Uint64(id[8:])
}

// startScan forgets which rows were met.
func (p *position) startScan() {
	for _, fingerprint := range p.met {
		p.seen[fingerprint] = false
	}
	p.met = p.met[:0]
}

// meet notes a row as taken, and as met by this scan.
func (p *position) meet(fingerprint uint64) {
	met, taken := p.seen[fingerprint]
	if !met {
		p.seen[fingerprint], p.met = true, append(p.met, fingerprint)
	}
	p.changed = p.changed || !taken
}

// raise moves the floor above every row met so far.
func (p *position) raise(floor place) {
	for _, fingerprint := range p.met {
		delete(p.seen, fingerprint)
	}
	p.Floor, p.met, p.changed = floor, p.met[:0], true
}

// sweep forgets the rows that the scan has passed without meeting: they were changed or deleted.
func (p *position) sweep() {
	if len(p.seen) > len(p.met) {
		maps.DeleteFunc(p.seen, func(_ uint64, met bool) bool { return !met })
		p.changed = true
	}
}
