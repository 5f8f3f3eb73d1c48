package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Damage near the end of Pebble's log looks like a torn tail, which it drops in silence. So each
// group of commits carries a mark, and once the group is synced the mark is copied to a small
// file. That file is never synced: it may fall behind the store, but it can be ahead only if the
// store has lost what it had synced.
type witness struct {
	file vfs.File
	last mark
}

// mark is a group's number and its time in Unix milliseconds, then a CRC-32 of those 16 bytes.
type mark struct{ group, at int64 }

const (
	markSize    = 20
	witnessFile = "SYNCED"
)

var markKey = meta.Key("synced")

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

// lossSince describes the commits after kept, up to and including m.
func (m mark) lossSince(kept mark) string {
	const layout = "2006-01-02T15:04:05.000Z"
	since := "the store was created"
	if kept.group > 0 {
		since = time.UnixMilli(kept.at).UTC().Format(layout)
	}
	return fmt.Sprintf("%d synced writes, made after %s and up to %s", m.group-kept.group, since, time.UnixMilli(m.at).UTC().Format(layout))
}

func readWitness(fs vfs.FS, dir string) (vfs.File, mark, error) {
	file, err := fs.OpenReadWrite(fs.PathJoin(dir, witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, mark{}, err
	}
	b := make([]byte, markSize)
	n, err := file.ReadAt(b, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, mark{}, errors.Join(err, file.Close())
	}
	return file, decodeMark(b[:n]), nil
}

func openWitness(s *Store) (*witness, error) {
	stored, err := s.Get(markKey)
	if err != nil {
		return nil, err
	}
	file, seen, err := readWitness(s.options.FS, s.dir)
	if err != nil {
		return nil, s.explain(err)
	}
	kept := decodeMark(stored)
	if seen.group > kept.group {
		return nil, errors.Join(fmt.Errorf("the store in %s is damaged: it has lost %s; %s", s.dir, seen.lossSince(kept), s.remedy()), file.Close())
	}
	return &witness{file: file, last: kept}, nil
}

func (w *witness) stamp(b Batch) {
	w.last = mark{w.last.group + 1, time.Now().UnixMilli()}
	b.Set(markKey, w.last.encode())
}

func (w *witness) testify(log *slog.Logger) {
	if _, err := w.file.WriteAt(w.last.encode(), 0); err != nil {
		log.Warn("cannot note the last sync, so damage to the newest writes would go unseen", "error", err)
	}
}
