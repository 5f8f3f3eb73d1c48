package store

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func databaseDir(fs vfs.FS, dir string) string { return fs.PathJoin(dir, "store") }

func lockDir(fs vfs.FS, dir string) (io.Closer, error) {
	if err := makeDir(fs, dir); err != nil {
		return nil, fmt.Errorf("cannot create the data directory: %w", err)
	}
	lock, err := fs.Lock(fs.PathJoin(dir, "LOCK"))
	if _, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("the data directory %s is in use by another server: stop that one, or choose another --data-dir (%w)", dir, err)
	}
	return lock, nil
}

// makeDir creates dir and its parents so that they outlast a power cut.
func makeDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if _, err := fs.Stat(dir); !errors.Is(err, os.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(fs, parent); err != nil {
		return err
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, dir string) error {
	file, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// orderedFS syncs a directory before Pebble creates a marker in it. A marker names the current
// manifest, and Pebble syncs the two new names together: a power cut that kept only the marker's
// would leave a store that cannot be opened.
type orderedFS struct{ vfs.FS }

func (fs orderedFS) Unwrap() vfs.FS { return fs.FS }

func (fs orderedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(fs.PathBase(name), "marker.manifest.") {
		if err := syncDir(fs, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	return fs.FS.Create(name, category)
}
