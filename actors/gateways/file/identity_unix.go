//go:build unix

package file

import (
	"io/fs"
	"syscall"
)

func identify(_ string, info fs.FileInfo) identity {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev's type differs by system
}
