package file

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"

	"headgate/internal/recordfile"
)

// markBytes is how much of each end of what was read goes into a file's mark.
const markBytes = 4096

// position is what the gateway commits. Its paths are relative to the config's directory where
// they can be, so that the two may move together.
type position struct {
	Pattern string     `json:"pattern"`
	Files   []*tracked `json:"files"`
	// Turnover counts the files that have left their names. It tells a file's IDs from those of
	// an earlier one with the same name.
	Turnover int64 `json:"turnover,omitempty"`
}

// tracked is a file that the gateway has met.
type tracked struct {
	Name     string              `json:"name"`            // under which it was first seen
	Moved    string              `json:"moved,omitempty"` // its name now, if that differs
	Turnover int64               `json:"turnover,omitempty"`
	Inode    uint64              `json:"inode"`
	At       recordfile.Position `json:"at"`
	// Mark is a hash of the start and the end of the file's first Marked bytes.
	Marked int64  `json:"marked"`
	Mark   uint64 `json:"mark"`
	// Whole is the file's size when it was last read to its end.
	Whole int64 `json:"whole,omitempty"`

	handle   *os.File    // kept open while following, since the file may be deleted
	info     fs.FileInfo // as of the latest scan
	read     fs.FileInfo // as of the latest read to the end
	consumed int64       // bytes of the file, before any decompression
	changed  time.Time   // when a scan last saw a change
	leaving  bool        // the path no longer matches it
	warned   bool        // of a last record with no end
	broken   error       // why the rest cannot be read, until that has been reported
}

func (f *tracked) name() string { return cmp.Or(f.Moved, f.Name) }

func (f *tracked) close() {
	if f.handle != nil {
		_ = f.handle.Close() // it was only read
		f.handle = nil
	}
}

// unchanged reports whether two looks saw the same file, with no write between them.
func unchanged(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// markOf returns the mark of a file's first n bytes, or io.EOF if it has fewer.
func markOf(file io.ReaderAt, n int64) (uint64, error) {
	var ends [2 * markBytes]byte
	size := min(n, markBytes)
	if _, err := file.ReadAt(ends[:size], 0); err != nil {
		return 0, err
	}
	if _, err := file.ReadAt(ends[size:2*size], n-size); err != nil {
		return 0, err
	}
	return xxhash.Sum64(ends[:2*size]), nil
}

// isIn reports whether a file starts with what has been read of f.
func (f *tracked) isIn(file io.ReaderAt) (bool, error) {
	if f.Marked == 0 {
		return true, nil
	}
	mark, err := markOf(file, f.Marked)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return mark == f.Mark, err
}

// openSame opens the file that seen describes, and returns errMoved if it is no longer at path.
func openSame(path string, seen fs.FileInfo) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !os.SameFile(info, seen) {
		err = errMoved
	}
	if err != nil {
		_ = file.Close() // nothing was read
		return nil, err
	}
	return file, nil
}

// isAt is isIn for an entry. It returns errMoved if the entry has since left its path.
func (f *tracked) isAt(e entry) (bool, error) {
	file, err := openSame(e.path, e.info)
	if err != nil {
		return false, err
	}
	defer file.Close()
	return f.isIn(file)
}

// advance moves f to a place that its open handle has been read to. It returns false, and moves
// nothing, if the file was cut or rewritten meanwhile: what was read may then mix two files.
func (f *tracked) advance(to recordfile.Position) (bool, error) {
	consumed, err := f.handle.Seek(0, io.SeekCurrent)
	if err != nil {
		return false, err
	}
	marked := min(to.Offset, consumed) // in a compressed file, the offset is the larger
	mark, err := markOf(f.handle, marked)
	if errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if ok, err := f.isIn(f.handle); !ok {
		return false, err
	}
	if f.consumed = marked; to != f.At {
		f.At, f.Marked, f.Mark = to, marked, mark
	}
	return true, nil
}
