package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxFiles bounds the position, which lists every file and is written with every commit.
const maxFiles = 10000

// identity is the same for all the names of one file. Only the inode outlasts a reboot.
type identity struct{ device, inode uint64 }

// entry is a regular file.
type entry struct {
	identity
	path string
	info fs.FileInfo
}

// entries returns those of paths that are regular files.
func entries(paths ...string) ([]entry, error) {
	var found []entry
	for _, path := range paths {
		switch info, err := os.Stat(path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			found = append(found, entry{identify(path, info), path, info})
		}
	}
	return found, nil
}

// matches returns the files that the path names, in the order of their names.
func (g *gateway) matches() ([]entry, error) {
	if !g.glob {
		if info, err := os.Stat(g.pattern); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file; for the files of a directory, end the path with /*", g.pattern)
		}
		return entries(g.pattern)
	}
	// Glob passes over a directory that it may not read.
	dirs, _ := filepath.Glob(filepath.Dir(g.pattern))
	for _, dir := range dirs {
		if handle, err := os.Open(dir); errors.Is(err, fs.ErrPermission) {
			return nil, err
		} else if err == nil {
			_ = handle.Close()
		}
	}
	paths, err := filepath.Glob(g.pattern)
	if err != nil {
		return nil, err
	}
	if len(paths) > maxFiles {
		return nil, fmt.Errorf("%d files match %s, and the most is %d: move away those that have been read", len(paths), g.pattern, maxFiles)
	}
	return entries(paths...)
}

// scan is one look at the file system, which pairs the files met before with those there now.
type scan struct {
	*reading
	byPath  map[string]entry
	matched map[identity]bool
	claimed map[identity]bool
	dirs    map[string][]entry
}

// scan brings the list of files up to date. After errMoved the list is fit only for another scan.
func (r *reading) scan() error {
	matches, err := r.matches()
	if err != nil {
		return err
	}
	return r.pair(matches)
}

// pair keeps the files met before ahead of new ones, so that a rotated file is read to its end first.
func (r *reading) pair(matches []entry) error {
	s := &scan{r, map[string]entry{}, map[identity]bool{}, map[identity]bool{}, map[string][]entry{}}
	for _, e := range matches {
		s.byPath[e.path], s.matched[e.identity] = e, true
	}
	var missing []*tracked
	for _, f := range r.at.Files {
		if found, err := s.findByInode(f); err != nil {
			return err
		} else if !found {
			missing = append(missing, f)
		}
	}
	for _, f := range missing {
		if found, err := s.findByContent(f); err != nil {
			return err
		} else if !found {
			r.forget(f)
		}
	}
	r.at.Files = slices.DeleteFunc(r.at.Files, func(f *tracked) bool { return f.info == nil })
	for _, e := range matches {
		if !s.claimed[e.identity] {
			f := &tracked{Name: r.nameOf(e.path), Turnover: r.at.Turnover}
			r.at.Files, r.dirty = append(r.at.Files, f), true
			s.claim(f, e)
		}
	}
	return nil
}

// findByInode looks for the file under its name, and then under any other in its directory.
func (s *scan) findByInode(f *tracked) (bool, error) {
	same := func(e entry) bool { return e.inode == f.Inode }
	here, err := s.here(f)
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(here, same) {
		return s.tryEach(f, here, same)
	}
	return s.tryEach(f, s.beside(f), same)
}

// findByContent looks for what took a file's place: a longer copy moved over it, or the copy made
// before it was truncated. Failing that, a deleted file is read through its handle.
func (s *scan) findByContent(f *tracked) (bool, error) {
	here, err := s.here(f)
	if err != nil {
		return false, err
	}
	if len(here) > 0 && here[0].inode == f.Inode {
		base := filepath.Base(f.Name)
		stem := strings.TrimSuffix(base, filepath.Ext(base))
		found, err := s.tryEach(f, s.beside(f), func(e entry) bool {
			return e.inode != f.Inode && strings.HasPrefix(filepath.Base(e.path), stem)
		})
		if !found && err == nil {
			s.env.Logger.Warn("the file was truncated or rewritten, so it is read from the start", "file", f.name(), "line", f.At.Line)
		}
		return found, err
	}
	if found, err := s.tryEach(f, here, func(entry) bool { return f.Marked > 0 }); found || err != nil {
		return found, err
	}
	if f.handle != nil {
		if ok, err := f.isIn(f.handle); ok || err != nil {
			info, statErr := f.handle.Stat()
			s.observe(f, info, true)
			return true, errors.Join(err, statErr)
		}
	}
	if len(here) > 0 && !f.leaving {
		s.env.Logger.Warn("the file was replaced by another, which is read from the start", "file", f.name(), "line", f.At.Line)
	} else if f.Whole == 0 {
		s.env.Logger.Warn("the file is gone, and may not have been read to its end", "file", f.name(), "line", f.At.Line)
	}
	return false, nil
}

// here returns the file that has f's name now, if there is one.
func (s *scan) here(f *tracked) ([]entry, error) {
	path := s.pathOf(f)
	if e, ok := s.byPath[path]; ok {
		return []entry{e}, nil
	}
	return entries(path)
}

// beside returns the files in f's directory that can be looked at.
func (s *scan) beside(f *tracked) []entry {
	dir := filepath.Dir(s.pathOf(f))
	if _, ok := s.dirs[dir]; !ok {
		s.dirs[dir] = nil
		items, _ := os.ReadDir(dir) // a directory that is gone holds nothing
		for _, item := range items {
			found, _ := entries(filepath.Join(dir, item.Name())) // a neighbour may be none of our business
			s.dirs[dir] = append(s.dirs[dir], found...)
		}
	}
	return s.dirs[dir]
}

// tryEach gives f the first of the candidates that fits, is free, and holds what was read of it.
func (s *scan) tryEach(f *tracked, candidates []entry, fits func(entry) bool) (bool, error) {
	for _, e := range candidates {
		if !fits(e) || s.claimed[e.identity] {
			continue
		}
		if !unchanged(f.read, e.info) {
			if ok, err := f.isAt(e); err != nil {
				return false, err
			} else if !ok {
				continue
			}
		}
		s.claim(f, e)
		return true, nil
	}
	return false, nil
}

func (s *scan) claim(f *tracked, e entry) {
	s.claimed[e.identity] = true
	if name := s.nameOf(e.path); name != f.name() {
		f.Moved, s.dirty = name, true
		s.at.Turnover++
	}
	if f.Inode != e.inode {
		f.Inode, s.dirty = e.inode, true
		f.close()
	}
	s.observe(f, e.info, !s.matched[e.identity])
}

func (s *scan) observe(f *tracked, info fs.FileInfo, leaving bool) {
	if leaving && !f.leaving {
		s.at.Turnover++
	}
	if leaving != f.leaving || !unchanged(f.info, info) {
		f.changed = time.Now()
	}
	f.info, f.leaving = info, leaving
}
