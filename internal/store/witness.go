package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Damage near the end of Pebble's log looks like a torn tail, which it drops in silence. So each
// group of commits carries a mark, and once the group is synced the mark is copied to a small
// file. That file is never synced: it may fall behind the store, but it can be ahead only if the
// store has lost what it had synced.
//
// Damage to the end of Pebble's manifest is dropped likewise, and takes a table from the middle of
// the store's history. So each group also adds one to a count, which must keep up with the marks.
type witness struct {
	file vfs.File
	seen mark // in the file, when it was opened
	last mark // in the store
}

// mark is a group's number and its time in Unix milliseconds, then a CRC-32 of those 16 bytes.
type mark struct{ group, at int64 }

const (
	markSize    = 20
	witnessFile = "SYNCED"
)

var markKey, countKey = meta.Key("synced"), meta.Key("groups")

func (m mark) encode() []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, markSize), uint64(m.group))
	b = binary.BigEndian.AppendUint64(b, uint64(m.at))
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func decodeMark(b []byte) mark {
	if len(b) != markSize || crc32.ChecksumIEEE(b[:16]) != binary.BigEndian.Uint32(b[16:]) {
		return mark{}
	}
	return mark{int64(binary.BigEndian.Uint64(b)), int64(binary.BigEndian.Uint64(b[8:]))}
}

func (m mark) time() string { return time.UnixMilli(m.at).UTC().Format("2006-01-02T15:04:05.000Z") }

// lossSince describes the commits after kept, up to and including m.
func (m mark) lossSince(kept mark) string {
	since := "the store was created"
	if kept.group > 0 {
		since = kept.time()
	}
	return fmt.Sprintf("%d synced writes, made after %s and up to %s", m.group-kept.group, since, m.time())
}

func openWitness(fs vfs.FS, dir string) (*witness, error) {
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	b := make([]byte, markSize)
	n, err := file.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.Join(err, file.Close())
	}
	return &witness{file: file, seen: decodeMark(b[:n])}, nil
}

func (w *witness) stamp(b *pebble.Batch) {
	w.last = mark{w.last.group + 1, time.Now().UnixMilli()}
	_ = b.Set(markKey, w.last.encode(), nil)
	_ = b.Merge(countKey, one, nil)
}

func (w *witness) testify(log *slog.Logger) {
	if _, err := w.file.WriteAt(w.last.encode(), 0); err != nil {
		log.Warn("cannot note the last sync, so damage to the newest writes would go unseen", "error", err)
	}
}

// adder merges the values of a key by adding them up.
var adder = &pebble.Merger{Name: "headgate.sum", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
	return new(decodeSum(value)), nil
}}

type sum int64

var one = sum(1).encode()

func (s sum) encode() []byte { return binary.AppendVarint(nil, int64(s)) }

func decodeSum(b []byte) sum {
	n, _ := binary.Varint(b)
	return sum(n)
}

func (s *sum) MergeNewer(value []byte) error          { *s += decodeSum(value); return nil }
func (s *sum) MergeOlder(value []byte) error          { return s.MergeNewer(value) }
func (s *sum) Finish(bool) ([]byte, io.Closer, error) { return s.encode(), nil, nil }
