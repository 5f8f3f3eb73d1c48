//go:build !unix

package file

import (
	"io/fs"

	"github.com/cespare/xxhash/v2"
)

// identify goes by the path, so a renamed file counts as a new one.
func identify(path string, _ fs.FileInfo) identity { return identity{inode: xxhash.Sum64String(path)} }
